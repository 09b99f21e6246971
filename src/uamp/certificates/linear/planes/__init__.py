"""Planes under attention, normalisation, maxima and products. docs/methods/planes.md proves them."""
