"""One module a verb: plain functions that return values, for the CLI and for Python callers."""
