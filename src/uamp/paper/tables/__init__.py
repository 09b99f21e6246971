"""The workflow's summary tables, and the paper's numbered ones."""
