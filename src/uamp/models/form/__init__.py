"""The one form of every model, and the walk over it. docs/reference/architecture.md explains both."""
