"""Reading and writing files: users' data, models, and the workflow's artifacts."""
