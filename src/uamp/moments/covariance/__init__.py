"""The covariance between all entries of a layer: its layouts, and the plan that chooses them."""
