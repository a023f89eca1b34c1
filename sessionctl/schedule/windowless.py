"""What a Windows task starts: `pythonw -m THIS LOG [NAME=VALUE]... -- ARGUMENT...`.

A task cannot be given variables, and a program without a console has nowhere to print.
"""

import os
import subprocess
import sys
from collections.abc import Sequence

#: Stands for %, which Task Scheduler would expand. No Windows path can have it.
PERCENT = "|"


def main(words: Sequence[str]) -> int:
    log, *rest = (word.replace(PERCENT, "%") for word in words)
    end = rest.index("--")
    environment = os.environ | dict(word.split("=", 1) for word in rest[:end])
    command = [sys.executable, "-P", "-m", "sessionctl", *rest[end + 1 :]]
    os.makedirs(os.path.dirname(log), 0o700, exist_ok=True)
    with open(log, "ab") as file:
        return subprocess.call(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
