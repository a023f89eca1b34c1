import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from sessionctl.cli import terminal
from sessionctl.demo import sample
from sessionctl.model.errors import SessionctlError
from sessionctl.system import native, shell

_STEPS = (["doctor"], ["tidy", "--yes"], ["search", "one cent"])


def demo(
    folder: Annotated[
        str | None, typer.Argument(metavar="[DIR]", help="A new or empty folder, which is kept.")
    ] = None,
) -> None:
    """Build a sample home, and show doctor, tidy and search at work on it.

    Your own files are neither read nor changed.

    \b
    Example:
      sessionctl demo
    """
    folder = folder and os.path.expanduser(folder)
    if folder and os.path.lexists(folder) and os.listdir(folder):
        raise SessionctlError(f"{folder} is not empty; name a new folder")
    with (
        nullcontext(folder)
        if folder
        else tempfile.TemporaryDirectory(prefix="sessionctl-demo-") as made
    ):
        home = Path(made).absolute()
        sample.build(home)
        for command in _STEPS:
            terminal.say(terminal.styled(f"$ sessionctl {shlex.join(command)}", "green", bold=True))
            program = [sys.executable, "-m", "sessionctl", *command]
            if status := subprocess.run(program, env=sample.environment(home)).returncode:
                raise typer.Exit(status)
            terminal.say()
    if not folder:
        terminal.note("To keep the sample home and try more: sessionctl demo DIR")
    elif native.NAME != "windows":
        line = shell.run([sys.executable, "-m", "sessionctl", "list"], sample.places(home))
        terminal.note(f'Try more: env -i PATH="$PATH" {line}')
