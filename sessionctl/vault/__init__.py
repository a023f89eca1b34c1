"""Archives: their manifest, their container, and the catalog of those that exist."""
