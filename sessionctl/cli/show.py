from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessionctl.actions import show as action
from sessionctl.cli import options, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import ranges, size_text

_FILES_SHOWN = 20
_LABELS = {
    "store": "Store",
    "id": "Id",
    "label": "Label",
    "title": "Title",
    "project": "Project",
    "lastActivity": "Last activity",
    "bytes": "Size",
    "exclusiveBytes": "In index.db, its own",
    "sharedBytes": "In index.db, shared",
    "tokens": "Tokens",
    "storedRefs": "Stored refs",
    "messageRefs": "Message refs",
    "refsError": "Refs",
    "needs": "Needs",
}


def show(
    session: options.SessionName,
    source: options.Source = None,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """Show one session: its files, its copies, and why gc keeps it.

    \b
    Example:
      sessionctl show ses_billing
    """
    with terminal.progress() as progress:
        facts = action.show(Workspace(store, source=source), session, progress)
    if as_json:
        terminal.emit_json(facts)
    else:
        terminal.say(*_render(facts))


def _value(key: str, value: Any) -> str:
    if key.lower().endswith("bytes"):
        return size_text(value)
    if isinstance(value, list):
        return ranges(value) if key.endswith("Refs") else ", ".join(value)
    if key == "project":
        return terminal.short_path(value)
    return f"{value:,}" if isinstance(value, int) else str(value)


def _state(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    kept, pinned = facts["kept"], ", pinned" * facts["pinned"]
    if facts["removed"]:
        expires = facts["copies"][-1]["expires"]
        yield "State", "put aside by rm" + (f", until {expires[:10]}" if expires else "") + pinned
    else:
        yield "State", ("archived" if facts["archived"] else "in place") + pinned
    if not kept:
        yield "gc", "would remove it"
    elif kept["reason"] != "transcript" and facts["inPlace"]:
        yield "gc", f"keeps it ({kept['reason']}): {kept['detail']}"


def _section(heading: str, rows: Sequence[Sequence[str]]) -> list[str]:
    lines = terminal.table(rows, "><<", "  ", cut=False)
    return ["", terminal.styled(heading, bold=True), *lines] if rows else []


def _render(facts: Mapping[str, Any]) -> Iterator[str]:
    known = (key for key in _LABELS if facts.get(key) not in (None, []))
    rows = [*((_LABELS[key], _value(key, facts[key])) for key in known), *_state(facts)]
    yield from terminal.table(rows, "<<", cut=False)
    largest = sorted(facts["files"], key=lambda file: -file["bytes"])[:_FILES_SHOWN]
    yield from _section(
        "Files" if facts["inPlace"] else "Files in its archive",
        [(size_text(f["bytes"]), f["kind"], terminal.short_path(f["path"])) for f in largest],
    )
    if more := len(facts["files"]) - len(largest):
        yield f"  and {more:,} smaller; --json lists them all"
    copies = [
        (
            "away" if copy["bytes"] is None else size_text(copy["bytes"]),
            f"{copy['purpose']} of {copy['created'][:10]}",
            terminal.short_path(copy["path"]),
        )
        for copy in facts["copies"]
    ]
    yield from _section("Copies", copies)
