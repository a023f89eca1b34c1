"""Draws docs/demo.svg from real runs of doctor and tidy on the demo's home."""

import io
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from sessionctl.demo import sample

WIDTH = 80


def screen(home: Path, *arguments: str) -> str:
    """The prompt, and what the command prints on a terminal."""
    command = [sys.executable, "-m", "sessionctl", *arguments]
    variables = sample.places(home) | {"COLUMNS": str(WIDTH), "LANG": "C.UTF-8", "TERM": "xterm"}
    (reader, terminal), output = os.openpty(), b""
    with subprocess.Popen(command, env=variables, stdout=terminal), suppress(OSError):
        os.close(terminal)
        while chunk := os.read(reader, 4096):
            output += chunk
    return f"\x1b[1;36m$ sessionctl {' '.join(arguments)}\x1b[0m\n{output.decode()}".replace(
        "\r", ""
    )


with tempfile.TemporaryDirectory() as folder:
    sample.build(home := Path(folder))
    bars, verdict, *_ = screen(home, "doctor").split("\n\n")
    text = f"{bars}\n\n{verdict}\n...\n\n{screen(home, 'tidy', '--yes')}"

console = Console(record=True, width=WIDTH, file=io.StringIO())
console.print(Text.from_ansi(text.rstrip()))
picture = console.export_svg(title="", theme=MONOKAI, unique_id="demo")
# The picture should load nothing from the network, and keep its indents in every viewer.
picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.S)
picture = picture.replace("<text ", '<text xml:space="preserve" ')
Path(__file__).with_name("demo.svg").write_text(picture, encoding="utf-8")
