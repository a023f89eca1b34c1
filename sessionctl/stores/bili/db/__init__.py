"""index.db, the proxy's SQLite session store."""
