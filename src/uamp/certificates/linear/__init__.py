"""The certificate `linear`: CROWN's bounds under noise. docs/methods/certificates.md has the proof."""
