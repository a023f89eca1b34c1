"""The billion-context proxy ("bili"): session files, index.db and the retrieve tree."""
