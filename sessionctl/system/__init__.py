"""Files, processes and JSON, with no knowledge of any store."""
