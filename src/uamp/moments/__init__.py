"""Means and covariances of the logits under feature noise."""
