"""Read a PyTorch module by running it. docs/tasks/pytorch.md explains how."""
