import os

import pytest

from sessionctl.cli import terminal
from sessionctl.model import ByteCount


def test_advice_never_breaks_the_line_to_paste(columns):
    columns(30)
    line = "sessionctl gc --store opencode --vacuum"
    assert terminal.advice(f"Close the program that is using it, then: {line}").splitlines() == [
        "Close the program that is",
        "using it, then:",
        f"  {line}",
    ]


def test_only_a_path_that_starts_at_home_is_shortened(home):
    inside, elsewhere = home / "a", f"{os.sep}backup{home / 'a'}"
    assert terminal.short_paths(f"{inside} is {elsewhere}") == f"~{os.sep}a is {elsewhere}"


class TestProgress:
    @pytest.fixture
    def screen(self, monkeypatch, capsys):
        """What the bar shows after each (seconds, label, bytes done), of 100 MB."""
        clock = [0.0]
        monkeypatch.setattr(terminal.time, "monotonic", lambda: clock[0])
        monkeypatch.setattr(terminal, "_colourful", lambda _: True)
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("NO_COLOR", "1")

        def after(*updates):
            with terminal.progress() as progress:
                for clock[0], label, done in updates:
                    progress(label, done, ByteCount(100_000_000))
            return capsys.readouterr().err

        return after

    def test_quick_work_shows_none(self, screen):
        assert screen((0.1, "Archiving", 1)) == ""

    def test_it_gives_bytes_and_the_time_left_across_steps(self, screen):
        shown = screen((1, "Archiving", 10_000_000), (3, "Backing up", 40_000_000))
        assert "40.0 MB of 100.0 MB, 4s left" in shown

    def test_no_time_is_given_before_the_pace_is_known(self, screen):
        shown = screen((1, "Archiving", 1), (1.2, "Archiving", 2))
        assert "of 100.0 MB" in shown
        assert "left" not in shown
