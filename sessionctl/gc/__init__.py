"""Collecting: plan (pure), then sweep (the one place that removes things)."""
