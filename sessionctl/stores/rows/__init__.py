"""A session's rows in any program's SQLite database: found, copied, deleted and put back."""
