"""Radii from the logits' moments and a Lipschitz constant, as in the paper's Theorem 1."""
