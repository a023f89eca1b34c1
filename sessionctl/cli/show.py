from collections.abc import Iterator, Mapping
from typing import Any

from sessionctl.actions import show as action
from sessionctl.cli import options, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import ranges, size_text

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


def _render(facts: Mapping[str, Any]) -> Iterator[str]:
    rows = []
    for key, label in _LABELS.items():
        value = facts.get(key)
        if value is None or value == []:
            continue
        if key.lower().endswith("bytes"):
            value = size_text(value)
        elif isinstance(value, list):
            value = (
                ranges(value)
                if key.endswith("Refs")
                else ", ".join(map(terminal.short_path, value))
            )
        rows.append((label, f"{value:,}" if isinstance(value, int) else value))
    kept = facts["kept"]
    rows.append(
        ("gc", f"keeps it ({kept['reason']}): {kept['detail']}" if kept else "would remove it")
    )
    yield from terminal.table(rows, "<<", cut=False)
    if facts["files"]:
        yield ""
        files = [
            (size_text(f["bytes"]), f["kind"], terminal.short_path(f["path"]))
            for f in facts["files"]
        ]
        yield from terminal.table(files, "><<", cut=False)
    if facts["copies"]:
        yield ""
        copies = [
            (
                "away" if copy["bytes"] is None else size_text(copy["bytes"]),
                f"{copy['purpose']} of {copy['created'][:10]}",
                terminal.short_path(copy["path"]),
            )
            for copy in facts["copies"]
        ]
        yield from terminal.table(copies, "><<", cut=False)
