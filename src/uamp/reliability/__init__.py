"""How likely noise is to break a limit or change a label, and predictions that cover the truth."""
