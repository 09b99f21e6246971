"""Model files, and the import of PyTorch modules."""
