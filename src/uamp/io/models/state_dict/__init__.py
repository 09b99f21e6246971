"""Models from PyTorch Geometric's state dicts."""
