"""Read people's own files as they save them. docs/files.md has the rules."""
