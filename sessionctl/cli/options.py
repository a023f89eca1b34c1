"""Options that several commands share, so that they agree in name, unit and help."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from sessionctl import stores
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model.errors import SessionctlError


def _session_ids(incomplete: str) -> list[tuple[str, str]]:
    with suppress(SessionctlError, OSError):
        workspace = Workspace()
        sessions = (each.session for each in workspace.listed(workspace.scan(None), removed=None))
        # Some shells run what a completion prints, so only plain words are offered.
        return [
            (s.id, "".join(c if c.isalnum() else " " for c in s.title or "")[:60].strip())
            for s in sessions
            if s.id.startswith(incomplete) and all(c.isalnum() or c in "_-." for c in s.id)
        ]
    return []


def _duration(text: str) -> Any:
    return typer.Option(metavar="DURATION", help=text)


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", "-n", help="Show the plan and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show each item.")]
Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", help="Print nothing unless something failed.")
]
Stores = Annotated[
    list[str] | None,
    typer.Option(
        "--store",
        metavar="NAME",
        help=f"{', '.join(stores.EVERY)} or all. Repeatable.",
        autocompletion=lambda: [*stores.EVERY, "all"],
    ),
]
Source = Annotated[
    str | None, typer.Option("--from", metavar="DIR", help="Use the archives in this folder.")
]
_SESSION_HELP = "An id or its start, a label or a title."
SessionName = Annotated[
    str, typer.Argument(metavar="SESSION", help=_SESSION_HELP, autocompletion=_session_ids)
]
SessionNames = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SESSION]...", help=_SESSION_HELP, autocompletion=_session_ids),
]
OlderThan = Annotated[
    str | None, _duration("Only what has been idle this long, such as 30d or 12h.")
]
MaxTokens = Annotated[
    str | None, typer.Option(metavar="N", help="Keep sessions larger than this many tokens.")
]
Logs = Annotated[
    bool, typer.Option("--logs", help="Also remove old logs, dumps and dead temporary files.")
]
MaxSize = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Evict younger logs and rebuildable exports until the stores fit. Implies --logs.",
    ),
]
Vacuum = Annotated[
    bool,
    typer.Option("--vacuum", help="Rewrite databases, to return their free space to the disk."),
]

_CONDITIONS: dict[str, Any] = {
    "project": Annotated[
        str | None, typer.Option(metavar="DIR", help="Only sessions in this folder and below.")
    ],
    "older_than": OlderThan,
    "newer_than": Annotated[str | None, _duration("Only sessions active within this time.")],
    "larger_than": Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Only sessions above this size, such as 50MB."),
    ],
    "keep_last": Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Leave out the latest N of each store and project."),
    ],
    "empty": Annotated[bool, typer.Option("--empty", help="Only sessions with no typed prompt.")],
}


def selecting(*, names: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the selection flags, and SESSION if `names`, as its `selection` parameter."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added = ({"names": SessionNames} if names else {}) | _CONDITIONS

        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            command(selection=Selection.parse(**{key: given.pop(key) for key in added}), **given)

        keyword, parameters = inspect.Parameter.KEYWORD_ONLY, []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name != "selection":
                parameters.append(parameter.replace(kind=keyword))
                continue
            for key, annotation in added.items():
                default = False if key == "empty" else None
                parameters.append(
                    inspect.Parameter(key, keyword, default=default, annotation=annotation)
                )
        vars(with_flags)["__signature__"] = inspect.Signature(parameters)
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate
