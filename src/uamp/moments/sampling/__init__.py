"""Draws of the outputs, and the moments and intervals from them."""
