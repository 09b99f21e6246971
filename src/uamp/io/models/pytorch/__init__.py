"""Read a PyTorch module by running it. docs/pytorch.md explains how."""
