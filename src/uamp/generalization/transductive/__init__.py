"""Bounds on the test error within one graph. docs/transductive.md has the proofs."""
