from collections.abc import Iterator, Mapping
from typing import Any

from sessionctl import stores
from sessionctl.actions import export
from sessionctl.actions.doctor.usage import summary_of
from sessionctl.actions.gc import Prepared, prepare
from sessionctl.cli import options, terminal
from sessionctl.engine import sessions
from sessionctl.engine.collect import is_pinned
from sessionctl.model.units import ranges, size_text
from sessionctl.state import pins
from sessionctl.state import settings as config
from sessionctl.stores.optional import DetailedSnapshot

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
    "archives": "Archives",
}


def show(
    session: options.SessionName, store: options.Stores = None, as_json: options.Json = False
) -> None:
    """Show one session's files and refs, and why gc keeps it.

    \b
    Example:
      sessionctl show ses_billing
    """
    policy, pinned = config.load().policy(), pins.load()
    with terminal.progress() as progress:
        prepared = {s.name: prepare(s, policy, pinned, progress) for s in stores.present(store)}
        known = [k for p in prepared.values() for k in sessions.in_store(p.store, p.inventory)[0]]
        chosen = sessions.resolve(session, known)
        facts = _facts(chosen, prepared[chosen.store.name])
    facts["pinned"] = is_pinned(chosen.session, pins.ids_in(pinned, chosen.store.name))
    facts["needs"] = [needed.session.id for needed in sessions.needed_by(chosen, known)]
    if as_json:
        terminal.emit_json(facts)
    else:
        terminal.say(*_render(facts))


def _facts(chosen: sessions.Known, prepared: Prepared) -> dict[str, Any]:
    session = chosen.session
    loose_files = [
        loose.file for loose in prepared.inventory.loose_files if loose.owner == session.key
    ]
    why = next((kept.why for kept in prepared.plan.kept if kept.session is session), None)
    kept = {"reason": why.code, "detail": why.detail} if why else None
    if session.archive:
        kept = {
            "reason": "archived",
            "detail": "it is in an archive; sessionctl restore brings it back",
        }
    details: Mapping[str, Any] = {}
    if isinstance(prepared.snapshot, DetailedSnapshot):
        with export.readable(session) as opened:
            details = prepared.snapshot.details(opened)
    files = [
        {"path": f.path, "kind": f.kind, "bytes": f.size} for f in (*session.files, *loose_files)
    ]
    return summary_of(session) | {
        "label": session.label,
        "kept": kept,
        "files": files,
        "archives": [archive.path for archive in chosen.archives],
        **details,
    }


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
