"""sessionctl's own: settings, pins, cache, audit log, lock, and what earlier runs knew."""
