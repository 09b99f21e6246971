"""The lecture's experiments, with their tables, figures and page."""
