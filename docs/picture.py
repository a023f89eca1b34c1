"""Draws docs/doctor.svg from a real run of doctor on the demo's home."""

import io
import os
import pty
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from sessionctl.demo import sample

WIDTH = 100

with tempfile.TemporaryDirectory() as folder:
    sample.build(Path(folder))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "sessionctl", "doctor", "--store", "billion-context"]
    variables = {"HOME": folder, "COLUMNS": str(WIDTH), "LANG": "C.UTF-8", "TERM": "xterm"}
    output = b""
    with subprocess.Popen(command, env=variables, stdout=terminal), suppress(OSError):
        os.close(terminal)
        while chunk := os.read(screen, 4096):
            output += chunk

console = Console(record=True, width=WIDTH, file=io.StringIO())
console.print(Text.from_ansi(output.decode().replace("\r\n", "\n").rstrip()))
picture = console.export_svg(title=" ".join(command[2:]), unique_id="doctor")
# The picture should load nothing from the network, and keep its indents in every viewer.
picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.S)
picture = picture.replace("<text ", '<text xml:space="preserve" ')
Path(__file__).with_name("doctor.svg").write_text(picture, encoding="utf-8")
