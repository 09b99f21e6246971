"""Radii within which a label does not change."""
