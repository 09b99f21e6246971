"""File formats for sets of many small graphs."""
