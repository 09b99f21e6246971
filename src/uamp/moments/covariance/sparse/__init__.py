"""The sparse layout, which stores a block for each pair of nodes that matters."""
