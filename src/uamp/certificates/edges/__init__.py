"""Proofs against changed edges. docs/methods/edges.md derives the bound and describes the search."""
