"""OpenCode. A session is rows in one database, which also holds credentials."""
