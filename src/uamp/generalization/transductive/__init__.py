"""Bounds on the test error within one graph. docs/methods/transductive.md has the proofs."""
