"""Options that several commands share, so that they agree in name, unit and help."""

from typing import Annotated

import typer

from sessionctl import stores

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", "-n", help="Show the plan and change nothing.")]
Stores = Annotated[
    list[str] | None,
    typer.Option(
        "--store",
        metavar="NAME",
        help=f"{', '.join(stores.EVERY)} or all. Repeatable.",
        autocompletion=lambda: [*stores.EVERY, "all"],
    ),
]
SessionName = Annotated[
    str, typer.Argument(metavar="SESSION", help="An id, a label, or the start of either.")
]
SessionNames = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SESSION]...", help="Each an id, a label, or the start of either."),
]
OlderThan = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Only what has been idle this long, such as 30d or 12h."),
]
LargerThan = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Only sessions above this size, such as 50MB.")
]
MaxTokens = Annotated[
    str | None, typer.Option(metavar="N", help="Keep sessions larger than this many tokens.")
]
Logs = Annotated[
    bool, typer.Option("--logs", help="Also remove old dumps, debug logs and dead temp files.")
]
MaxSize = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Evict younger logs and rebuildable exports until the stores fit. Implies --logs.",
    ),
]
Vacuum = Annotated[
    bool, typer.Option("--vacuum", help="Rewrite index.db, to return its free space to the disk.")
]
