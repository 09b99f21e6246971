"""The lecture's PAC-Bayes bounds for classifiers of whole graphs.

docs/reproduction/theory.md derives them.
"""
