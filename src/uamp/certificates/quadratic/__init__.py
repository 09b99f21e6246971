"""The semidefinite bound over the unstable units of a ReLU network."""
