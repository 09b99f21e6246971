"""Graph neural networks: their common form, architectures, receptive fields and training."""
