"""Compiled loops and threads, through Numba."""
