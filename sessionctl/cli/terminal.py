"""Results to standard output, messages to standard error, and users' text only ever as text."""

import json
import os
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import rich.progress
import typer
from msgspec.structs import asdict
from rich.cells import cell_len, set_cell_size
from rich.console import Console

from sessionctl.model import ByteCount, Progress, no_progress
from sessionctl.model.units import duration_text, size_text
from sessionctl.system import jsontext

# Controls, the marks that reverse the direction of text, and the bytes of a non-UTF-8 name.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_PROGRESS_DELAY, _PROGRESS_INTERVAL, _PACE_KNOWN_AFTER = 0.4, 0.1, 1.0
_GAP = "  "


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return text if text.isprintable() else re.sub(rf"[\t\n{_UNSAFE}]", _escape, text)


def printable_lines(text: str) -> str:
    return re.sub(rf"[{_UNSAFE}]", _escape, text.replace("\r\n", "\n"))


def _colourful(stream: TextIO) -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return stream.isatty() and not plain


def styled(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    """For standard output. `text` is made printable."""
    text = printable(text)
    if not _colourful(sys.stdout):
        return text
    return typer.style(text, fg=colour, bold=bold or None, dim=dim or None)


def say(*lines: str) -> None:
    """Print lines that are already printable. typer.echo makes colours work on Windows."""
    typer.echo("\n".join(lines), file=sys.stdout)


def note(text: str) -> None:
    print(printable_lines(text), file=sys.stderr)


def error(text: str) -> None:
    note(f"sessionctl: {text}")


def emit_json(document: Any) -> None:
    """ASCII only, so that it is safe in any terminal and any encoding."""
    if sys.stdout.isatty():
        print(json.dumps(document, default=asdict, indent=2))
    else:
        print(jsontext.ascii_line(document).decode())


def short_path(path: str) -> str:
    """With ~ for the home folder."""
    home = os.path.expanduser("~").rstrip(os.sep) + os.sep
    return f"~{os.sep}{path[len(home) :]}" if path.startswith(home) else path


def short_paths(text: str) -> str:
    """The same for each path in a sentence."""
    home = os.path.expanduser("~").rstrip(os.sep)
    return (
        re.sub(rf"(?<![^ (]){re.escape(home)}(?={re.escape(os.sep)})", "~", text) if home else text
    )


def width() -> int | None:
    """None for a pipe, where nothing should be cut."""
    if sys.stdout.isatty() or os.environ.get("COLUMNS"):
        return shutil.get_terminal_size().columns
    return None


def path_end(path: str, used: int) -> str:
    """As much of the path's end as fits beside `used` columns."""
    path, room = short_path(path), max((width() or sys.maxsize) - used, 20)
    return path if len(path) <= room else f"...{path[3 - room :]}"


def paragraph(text: str, indent: str = "") -> str:
    """Printable, and wrapped to the terminal without breaking a path."""
    return textwrap.fill(
        printable(text),
        width() or sys.maxsize,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def advice(text: str, indent: str = "") -> str:
    """A paragraph that may end in a colon and something to paste, which is never broken."""
    words, _, line = text.rpartition(": ")
    whole = paragraph(text, indent)
    if not words or "\n" not in whole:
        return whole
    return f"{paragraph(words + ':', indent)}\n{indent}  {printable(line)}"


def bar(share: float, length: int = 16) -> str:
    full, empty = "█·" if (sys.stdout.encoding or "").lower().startswith("utf") else "#."
    filled = round(share * length)
    return full * filled + empty * (length - filled)


def table(
    rows: Iterable[Sequence[str]], align: str, indent: str = "", *, cut: bool = True
) -> list[str]:
    """Lines of columns, each aligned "<" or ">". The last column is cut to fit the terminal.

    rich's own tables take seconds over thousands of rows, so only its measuring is used.
    """

    def measure(text: str) -> int:
        return len(text) if text.isascii() else cell_len(text)

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(measure, column)) for column in zip(*cells, strict=True)]
    limit = width() if cut else None
    room = (
        max(limit - len(indent) - sum(widths[:-1]) - len(_GAP) * (len(align) - 1), 8)
        if limit
        else 0
    )
    lines = []
    for row in cells:
        if room and measure(row[-1]) > room:
            row[-1] = set_cell_size(row[-1], room - 3) + "..."
        padded = [
            " " * (size - measure(cell)) + cell
            if side == ">"
            else cell + " " * (size - measure(cell))
            for cell, size, side in zip(row, widths, align, strict=True)
        ]
        lines.append((indent + _GAP.join(padded)).rstrip())
    return lines


class _Display:
    """A progress bar that appears only once the work has lasted long enough to want one."""

    def __init__(self) -> None:
        self._next = time.monotonic() + _PROGRESS_DELAY
        self._bar: Any = None
        self._total, self._since = 0, (0.0, 0)

    def _detail(self, done: int, total: int) -> str:
        """How many bytes, and how long the rest will take at the pace so far."""
        now, done, parts = time.monotonic(), min(done, total), []
        if total != self._total or done < self._since[1]:
            self._total, self._since = total, (now, done)
        seconds, passed = now - self._since[0], done - self._since[1]
        if isinstance(total, ByteCount):
            parts.append(f"{size_text(done)} of {size_text(total)}")
        if passed and seconds >= _PACE_KNOWN_AFTER:
            parts.append(f"{duration_text(seconds * (total - done) / passed)} left")
        return ", ".join(parts)

    def update(self, label: str, done: int, total: int) -> None:
        if time.monotonic() < self._next:
            return
        self._next = time.monotonic() + _PROGRESS_INTERVAL
        if self._bar is None:
            # No refresh thread: a scan forks, and must not do so beside another thread.
            self._bar = rich.progress.Progress(
                "{task.description}",
                rich.progress.BarColumn(24),
                rich.progress.TaskProgressColumn(),
                "{task.fields[detail]}",
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task(label, total=None, detail="")
            self._bar.start()
        self._bar.tasks[0].total = total or None  # update() cannot make a total unknown again
        self._bar.update(
            self._task,
            description=label,
            completed=done,
            detail=self._detail(done, total),
            refresh=True,
        )

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


_displays: list[_Display] = []


def pause_progress() -> None:
    """Clear the bar, so that a question can be asked. The next update brings it back."""
    for display in _displays:
        display.close()


@contextmanager
def progress(*, wanted: bool = True) -> Iterator[Progress]:
    if not wanted or not _colourful(sys.stderr):
        yield no_progress
        return
    _displays.append(display := _Display())
    try:
        yield display.update
    finally:
        _displays.pop().close()
