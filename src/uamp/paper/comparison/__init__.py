"""This run's results and verdicts beside the paper's."""
