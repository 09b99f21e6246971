"""The dense layout, which stores all pairs of nodes."""
