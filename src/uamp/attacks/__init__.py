"""Perturbations that change a label."""
