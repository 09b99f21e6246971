"""A module's basic (ATen) operations as data, and how they become a form on any graph."""
