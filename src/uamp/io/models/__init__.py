"""Model files: uamp's own, and PyTorch's."""
