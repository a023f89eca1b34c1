"""Coding agents that keep each session as a JSON Lines transcript and some companions."""
