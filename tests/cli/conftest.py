import sys

import pytest


@pytest.fixture
def columns(monkeypatch):
    """Sets the width of the terminal."""
    return lambda number: monkeypatch.setenv("COLUMNS", str(number))


@pytest.fixture
def answer(monkeypatch):
    """Puts a person at the keyboard, who gives this answer."""

    def give(text):
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
        monkeypatch.setattr("typer.confirm", lambda *_, **__: text == "y")

    return give
