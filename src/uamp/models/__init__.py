"""Graph neural networks, their training and their files."""
