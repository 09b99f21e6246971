"""The certificate `linear`: CROWN's bounds under Gaussian noise. docs/certificates.md has the proof."""
