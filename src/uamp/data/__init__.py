"""Datasets: downloads, file formats, synthetic graphs and feature reduction."""
