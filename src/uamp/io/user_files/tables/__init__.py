"""Tables of text cells, as people and programs save them."""
