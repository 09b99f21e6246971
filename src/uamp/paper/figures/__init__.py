"""The workflow's figures."""
