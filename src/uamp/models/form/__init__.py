"""The one form of every model, and the walk over it. docs/architecture.md explains both."""
