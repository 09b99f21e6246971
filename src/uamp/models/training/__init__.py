"""Training, with Equinox and Optax."""
