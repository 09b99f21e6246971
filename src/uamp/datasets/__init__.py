"""Public and synthetic datasets: downloads, formats, splits and feature reduction."""
