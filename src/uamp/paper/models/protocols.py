"""The values of the tables' column `protocol`, which says on which edges an SGC was trained."""

DESCRIBED = "as described"
EDGELESS = "no edges (our inference)"
"""The published SGCs of real graphs behave as if trained without edges, though the paper keeps them."""
