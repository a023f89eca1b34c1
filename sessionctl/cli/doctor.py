from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from sessionctl import stores
from sessionctl.actions.doctor import report, usage
from sessionctl.cli import options, terminal
from sessionctl.cli.terminal import paragraph, short_path, styled, table
from sessionctl.model.units import counted, duration_text, size_text
from sessionctl.state import settings as config

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}
_Report = Mapping[str, Any]


def doctor(
    store: options.Stores = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check stored texts, exports and archives by hash.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what fills the disk, what gc would free, and what is wrong.

    Changes nothing. Exits 1 only if a finding is an error.

    \b
    Examples:
      sessionctl doctor
      sessionctl doctor --store claude --verify
    """
    settings = config.load()
    with terminal.progress() as progress:
        chosen = stores.present(store)
        found = report.examine(chosen, settings, settings.policy(), verify, progress)
    if as_json:
        terminal.emit_json(found)
    else:
        terminal.say(*_render(found))
    if any(finding["severity"] == "error" for finding in found["findings"]):
        raise typer.Exit(1)


def _heading(text: str) -> list[str]:
    return ["", styled(text, bold=True)]


def _shares(rows: Sequence[_Report], name: str, unit: str, total: int, indent: str) -> list[str]:
    return table(
        [
            (
                terminal.bar(row["bytes"] / (total or 1)),
                size_text(row["bytes"]).rjust(8),
                counted(row[f"{unit}s"], unit).rjust(12),
                short_path(row[name]),
            )
            for row in rows
        ],
        "<>><",
        indent,
    )


def _root(root: _Report, total: int) -> Iterator[str]:
    source = styled(f"({root['source']})", dim=True)
    place = (
        f"  {styled(root['name'].ljust(8), 'cyan')}  {styled(short_path(root['path']))} {source}"
    )
    if not root["exists"]:
        yield f"{place} {styled('absent', dim=True)}"
        return
    yield place
    facts = [f"{size_text(root['bytes'])} in {counted(root['files'], 'file')}"]
    facts += (
        [f"{size_text(root['bytesReclaimable'])} reclaimable"] if root["bytesReclaimable"] else []
    )
    yield f"    {', '.join(facts)}; {size_text(root['volumeFreeBytes'])} free on its volume"
    yield from _shares(root["kinds"], "kind", "file", total, "    ")


def _database(facts: _Report) -> str:
    return paragraph(
        f"index.db is {size_text(facts['bytes'])} with a WAL of {size_text(facts['walBytes'])}; "
        f"{counted(facts['freePages'], 'free page')} ({size_text(facts['freeBytes'])}), "
        f"{counted(facts['unreferencedBlobs'], 'unreferenced blob')} "
        f"({size_text(facts['unreferencedBytes'])}). "
        f"Apparent storage mode: {facts['storageMode']}.",
        "  ",
    )


def _store(store: _Report, roots: Sequence[_Report]) -> Iterator[str]:
    total = sum(root["bytes"] for root in roots)
    yield from _heading(
        f"{store['store']}: {size_text(total)}, {counted(store['sessions'], 'session')}"
    )
    for root in roots:
        yield from _root(root, total)
    if store["database"]:
        yield _database(store["database"])
    if store["projects"]:
        yield f"  {styled('by project', 'cyan')}"
        yield from _shares(store["projects"][: usage.TOP], "project", "session", total, "    ")
        yield f"  {styled('largest files', 'cyan')}"
        files = [
            (size_text(f["bytes"]), terminal.path_end(f["path"], 14)) for f in store["largestFiles"]
        ]
        yield from table(files, "><", "    ")


def _finding(finding: _Report) -> Iterator[str]:
    severity = styled(finding["severity"], _COLOURS[finding["severity"]], bold=True)
    yield f"  {severity} {finding['code']}"
    yield paragraph(finding["message"], "    ")
    yield f"    {styled('fix:', 'green')} {styled(finding['fix'])}"


def _render(found: _Report) -> list[str]:
    lines: list[str] = []
    for store in found["stores"]:
        lines += _store(store, [root for root in found["roots"] if root["store"] == store["store"]])
    if found["largestSessions"]:
        rows = [
            (size_text(s["bytes"]), s["store"], s["id"][:18], s["title"] or "")
            for s in found["largestSessions"]
        ]
        lines += [*_heading("Largest sessions"), *table(rows, "><<<", "  ")]
    if found["kept"]:
        total = sum(row["bytes"] for row in found["kept"])
        lines += _heading("Why gc keeps the rest")
        lines += _shares(found["kept"], "reason", "session", total, "  ")
    if found["findings"]:
        lines += _heading("Findings")
        lines += [line for finding in found["findings"] for line in _finding(finding)]
    return [*lines[1:], "", *_closing(found)]


def _closing(found: _Report) -> Iterator[str]:
    if archives := found["archives"]["files"]:
        yield f"Archives: {size_text(found['archives']['bytes'])} in {counted(archives, 'file')}."
    if not any(root["exists"] for root in found["roots"]):
        yield "No session storage was found. To see what sessionctl does: sessionctl demo"
        return
    age, tokens = found["settings"]["maxAgeSeconds"], found["settings"]["maxTokens"]
    yield paragraph(
        f"Maximum age {duration_text(age['value'])} ({age['source']}), ceiling {tokens['value']:,} "
        f"tokens ({tokens['source']}). Last successful gc: {found['lastSuccessfulRun'] or 'never'}."
    )
    verdict = (
        f"gc would free {size_text(found['bytesReclaimable'])} of {size_text(found['bytes'])}."
    )
    step = (
        "gc --dry-run" if found["bytesReclaimable"] else "archive --store all --older-than 30d -n"
    )
    yield f"{styled(verdict, bold=True)} Next: sessionctl {step}"
