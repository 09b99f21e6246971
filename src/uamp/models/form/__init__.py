"""The one form of every model, and the walk over it. CONTRIBUTING.md explains both."""
