"""The manual's copy of a run's results."""
