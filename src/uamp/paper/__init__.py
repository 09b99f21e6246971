"""What only the reproduction of the paper needs."""
