"""The values of the tables' column `protocol`, which says on which edges an SGC was trained."""

DESCRIBED = "as described"
EDGELESS = "no edges (our inference)"
"""The published SGCs of the real graphs behave like this, although the paper's text keeps the edges."""
