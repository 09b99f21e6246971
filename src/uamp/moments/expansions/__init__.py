"""The moment methods that need no samples (the paper's Appendix B)."""
