"""Noise on the node features."""
