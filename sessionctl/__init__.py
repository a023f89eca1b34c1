"""Inspect, clean, export and archive the session storage of AI coding agents."""

__version__ = "0.2.0"
