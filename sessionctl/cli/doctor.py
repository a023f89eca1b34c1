import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from sessionctl.actions.doctor import report, usage
from sessionctl.cli import options, terminal
from sessionctl.cli.terminal import paragraph, short_path, styled, table
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import counted, duration_text, size_text

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}
_Report = Mapping[str, Any]


def doctor(
    store: options.Stores = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check stored texts, exports and archives by hash.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what fills the disk, what tidy would free, and what is wrong.

    Changes nothing. Exits 1 only if a finding is an error.

    \b
    Examples:
      sessionctl doctor
      sessionctl doctor --store claude --verify
    """
    with terminal.progress() as progress:
        found = report.examine(Workspace(store), verify=verify, progress=progress)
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


def _place(root: _Report) -> str:
    name, source = styled(root["name"].ljust(8), "cyan"), styled(f"({root['source']})", dim=True)
    return f"  {name}  {styled(short_path(root['path']))} {source}"


def _root(root: _Report, total: int) -> Iterator[str]:
    yield _place(root)
    facts = [f"{size_text(root['bytes'])} in {counted(root['files'], 'file')}"]
    facts += (
        [f"{size_text(root['bytesReclaimable'])} reclaimable"] if root["bytesReclaimable"] else []
    )
    yield f"    {', '.join(facts)}; {size_text(root['volumeFreeBytes'])} free on its volume"
    yield from _shares(root["kinds"], "kind", "file", total, "    ")


def _database(facts: _Report) -> str:
    return paragraph(
        f"{os.path.basename(facts['path'])} is {size_text(facts['bytes'])} "
        f"with a WAL of {size_text(facts['walBytes'])}; "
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
        yield from _root(root, total) if root["exists"] else ()
    for root in roots:
        if not root["exists"] and (root["source"] != "default" or not total):
            yield f"{_place(root)} {styled('absent', dim=True)}"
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
    if finding["fix"]:
        yield f"    {styled('fix:', 'green')} {styled(finding['fix'])}"


def _answer(found: _Report, present: Sequence[_Report]) -> Iterator[str]:
    largest = max((store["bytes"] for store in present), default=0)
    rows = [
        (
            store["title"],
            terminal.bar(store["bytes"] / (largest or 1)),
            size_text(store["bytes"]),
            counted(store["sessions"], "session"),
            f"tidy frees {size_text(store['tidyBytes'])}" if store["tidyBytes"] else "",
        )
        for store in sorted(present, key=lambda store: -store["bytes"])
    ]
    yield from table(rows, "<<>><")
    if (archives := found["archives"])["files"]:
        files = counted(archives["files"], "file")
        yield f"Archives take {size_text(archives['bytes'])}, in {files}."
    if not present:
        yield "No session storage was found. To see what sessionctl does: sessionctl demo"
    elif reclaimable := found["tidy"]["bytesReclaimable"]:
        verdict = f"About {size_text(reclaimable)} of {size_text(found['bytes'])} can be freed."
        yield f"\n{styled(verdict, bold=True)} Next: sessionctl tidy"
    else:
        yield f"\n{styled('There is nothing to free.', bold=True)}"


def _details(found: _Report, present: Sequence[_Report]) -> Iterator[str]:
    # With nothing found, the places that were tried are the news.
    for store in present or found["stores"]:
        yield from _store(
            store, [root for root in found["roots"] if root["store"] == store["store"]]
        )
    if found["absent"]:
        yield f"\n{paragraph('Not found here: ' + ', '.join(found['absent']))}"
    if found["largestSessions"]:
        rows = [
            (size_text(s["bytes"]), s["store"], s["id"][:18], s["title"] or "")
            for s in found["largestSessions"]
        ]
        yield from [*_heading("Largest sessions"), *table(rows, "><<<", "  ")]
    if any(row["reason"] != "transcript" for row in found["kept"]) or found["bytesReclaimable"]:
        total = sum(row["bytes"] for row in found["kept"])
        yield from _heading(f"gc alone would free {size_text(found['bytesReclaimable'])}, and keep")
        yield from _shares(found["kept"], "reason", "session", total, "  ")
        age, tokens = found["settings"]["maxAgeSeconds"], found["settings"]["maxTokens"]
        yield paragraph(
            f"Maximum age {duration_text(age['value'])} ({age['source']}), ceiling "
            f"{tokens['value']:,} tokens ({tokens['source']}).",
            "  ",
        )
    if present:
        yield f"\nLast successful run: {found['lastSuccessfulRun'] or 'never'}."


def _render(found: _Report) -> Iterator[str]:
    present = [store for store in found["stores"] if store["store"] not in found["absent"]]
    yield from _answer(found, present)
    if found["findings"]:
        yield from _heading("Findings")
        yield from (line for finding in found["findings"] for line in _finding(finding))
    yield from _details(found, present)
