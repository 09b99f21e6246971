"""The quantities in the paper's tables, as it defines them."""
