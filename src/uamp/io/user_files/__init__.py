"""Read people's own files as they save them. docs/tasks/files.md has the rules."""
