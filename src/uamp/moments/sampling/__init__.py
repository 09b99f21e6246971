"""Monte Carlo moments, and the fast forward pass that smoothing shares."""
