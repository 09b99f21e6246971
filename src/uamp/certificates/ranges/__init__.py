"""How low and how high each output can go: proved, and reached by an attack."""
