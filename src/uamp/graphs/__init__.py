"""Graphs, alone or in batches, and with their features and labels."""
