"""Tables and figures for a user's model."""
