"""Running gc every day."""
