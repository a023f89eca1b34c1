"""index.db, the proxy's SQLite session store."""


def worth_a_rewrite(used: int, free: int) -> bool:
    """Whether a full vacuum that nobody asked for by name gains enough. Both are in bytes."""
    return free > used // 10
