"""Helpers that know nothing about graphs: checks, arithmetic, memory, devices and progress."""
