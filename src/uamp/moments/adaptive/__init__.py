"""Sampling that stops at a tolerance, with the linear part of the model as its control variate."""
