"""The certificate `linear`: CROWN's bounds under Gaussian noise. docs/methods/certificates.md has the proof."""
