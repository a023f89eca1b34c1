import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from sessionctl.actions.doctor import checks, report, usage
from sessionctl.cli import options, sessions, terminal
from sessionctl.cli.terminal import paragraph, short_path, styled, table
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import counted, duration_text, size_text

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}
_BAR = 24  # columns
_SMALLEST_SHARE = 0.01  # of a store's size, for a kind of file to get a line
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
        _print(found)
    if any(finding["severity"] == "error" for finding in found["findings"]):
        raise typer.Exit(1)


def _print(found: _Report) -> None:
    present = [store for store in found["stores"] if store["store"] not in found["absent"]]
    present.sort(key=lambda store: -store["bytes"])
    verdict = _verdict(found, present)
    lines = [*_bars(present, found["archives"]), verdict, *_findings(found["findings"])]
    text = "\n".join([*lines, *_details(found, present)])
    terminal.say(text)
    if sys.stdout.isatty() and text.count("\n") >= shutil.get_terminal_size().lines - 1:
        terminal.say("", *_reminder(found["findings"]), verdict)  # the top has scrolled away


def _heading(text: str) -> list[str]:
    return ["", styled(text, bold=True)]


def _bars(present: Sequence[_Report], archives: _Report) -> Iterator[str]:
    holders = [*present]
    if archives["files"]:
        holders.append({"title": "Archives", "tidyBytes": 0, **archives})
    if not holders:
        return
    largest = max(each["bytes"] for each in holders) or 1
    rows = [
        (
            each["title"],
            terminal.bar(each["bytes"] / largest, _BAR),
            size_text(each["bytes"]),
            f"{each['sessions']:,}",
            size_text(each["tidyBytes"]) if each["tidyBytes"] else "",
        )
        for each in holders
    ]
    header, *lines = table([("", "", "SIZE", "SESSIONS", "TIDY FREES"), *rows], "<<>>>")
    yield styled(header, dim=True)
    for each, line in zip(holders, lines, strict=True):
        freed = terminal.bar(1, round(each["tidyBytes"] / largest * _BAR))
        yield line.replace(freed, styled(freed, "green"), 1) if freed else line
    yield ""


def _verdict(found: _Report, present: Sequence[_Report]) -> str:
    if reclaimable := found["tidy"]["bytesReclaimable"]:
        share = f"About {size_text(reclaimable)} of {size_text(found['bytes'])} can be freed."
        return f"{styled(share, bold=True)} Next: {styled('sessionctl tidy', 'green')}"
    if not present and not found["archives"]["files"]:
        return "No session storage was found. To see what sessionctl does: sessionctl demo"
    verdict = styled("There is nothing to free.", bold=True)
    if any(store["sessions"] for store in present):
        return f"{verdict}\nTo pack younger sessions too: {checks.PACK_YOUNGER}"
    return verdict


def _findings(findings: Sequence[_Report]) -> Iterator[str]:
    """Those that one fix ends are shown together."""
    groups: dict[str, list[_Report]] = {}
    for finding in findings:
        groups.setdefault(finding["fix"] or finding["message"], []).append(finding)
    yield from _heading("Findings") if findings else ()
    for group in groups.values():
        for finding in group:
            severity = styled(finding["severity"], _COLOURS[finding["severity"]], bold=True)
            yield f"  {severity} {styled(finding['code'], dim=True)}"
            yield paragraph(terminal.short_paths(finding["message"]), "    ")
        if re.match(r"[A-Z][a-z]* ", fix := group[0]["fix"]):  # a sentence, and no line to paste
            yield terminal.advice(fix, "    ")
        elif fix:
            yield f"    fix: {styled(fix, 'green')}"
    if any(finding["code"] == "unprotected" for finding in findings):
        yield f"  To back up every night: {styled('sessionctl schedule install --tidy', 'green')}"


def _reminder(findings: Sequence[_Report]) -> Iterator[str]:
    counts = Counter(finding["severity"] for finding in findings if finding["severity"] != "info")
    if counts:
        listed = " and ".join(counted(count, severity) for severity, count in counts.items())
        yield styled(f"See {listed} under Findings, above.", _COLOURS[next(iter(counts))])


def _shares(rows: Sequence[_Report], name: str, unit: str, total: int, indent: str) -> list[str]:
    cells = [
        (
            terminal.bar(row["bytes"] / (total or 1)),
            size_text(row["bytes"]).rjust(8),
            counted(row[f"{unit}s"], unit).rjust(12),
            row[name],
        )
        for row in rows
    ]
    return table(cells, "<>><", indent)


def _place(root: _Report) -> str:
    name, source = styled(root["name"].ljust(8), "cyan"), styled(f"({root['source']})", dim=True)
    return f"  {name}  {styled(short_path(root['path']))} {source}"


def _root(root: _Report, total: int) -> Iterator[str]:
    if root["files"]:
        yield _place(root)
        amount = f"{size_text(root['bytes'])} in {counted(root['files'], 'file')}"
        yield f"    {amount}; {size_text(root['volumeFreeBytes'])} free on its volume"
        kinds = [kind for kind in root["kinds"] if kind["bytes"] >= total * _SMALLEST_SHARE]
        yield from _shares(kinds, "kind", "file", total, "    ")
    elif root["exists"] or root["source"] != "default":
        yield f"{_place(root)} {styled('empty' if root['exists'] else 'absent', dim=True)}"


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
    name = store["title"] + f" (--store {store['store']})" * (store["title"] != store["store"])
    yield from _heading(f"{name}: {size_text(store['bytes'])}")
    for root in roots:
        yield from _root(root, store["bytes"]) if root["store"] == store["store"] else ()
    if store["database"]:
        yield _database(store["database"])


def _own(archives: _Report, cache: _Report) -> Iterator[str]:
    rows = [
        (name, size_text(each["bytes"]), short_path(each["path"]) + remark)
        for name, each, remark in (
            ("archives", archives, ""),
            ("cache", cache, " (safe to delete)"),
        )
        if each["bytes"]
    ]
    if rows:
        yield from [*_heading("sessionctl's own"), *table(rows, "<><", "  ", cut=False)]


def _largest(found: _Report) -> Iterator[str]:
    if projects := found["largestProjects"]:
        rows = [
            (
                size_text(p["bytes"]),
                counted(p["sessions"], "session"),
                terminal.path_end(p["project"], 30),
            )
            for p in projects
        ]
        yield from [*_heading("Largest projects"), *table(rows, ">><", "  ")]
    if largest := found["largestSessions"]:
        ids = sessions.short_ids(each["id"] for each in largest)
        named = [
            (size_text(s["bytes"]), s["store"], ids[s["id"]], s["title"] or "") for s in largest
        ]
        yield from [*_heading("Largest sessions"), *table(named, "><<<", "  ")]
    files = [file for store in found["stores"] for file in store["largestFiles"]]
    if files := sorted(files, key=lambda file: -file["bytes"])[: usage.TOP]:
        paths = [(size_text(f["bytes"]), terminal.path_end(f["path"], 12)) for f in files]
        yield from [*_heading("Largest files"), *table(paths, "><", "  ")]


def _collection(found: _Report) -> Iterator[str]:
    """gc never takes an agent's transcript, so this is of the proxy alone."""
    kept = [row for row in found["kept"] if row["reason"] != "transcript"]
    if kept or found["bytesReclaimable"]:
        freed = f"gc alone would free {size_text(found['bytesReclaimable'])}"
        yield from _heading(freed + ", and keep" * bool(kept))
        yield from _shares(kept, "reason", "session", sum(row["bytes"] for row in kept), "  ")
        age, tokens = found["settings"]["maxAgeSeconds"], found["settings"]["maxTokens"]
        yield paragraph(
            f"Maximum age {duration_text(age['value'])} ({age['source']}), ceiling "
            f"{tokens['value']:,} tokens ({tokens['source']}).",
            "  ",
        )


def _details(found: _Report, present: Sequence[_Report]) -> Iterator[str]:
    # A folder that a setting names is news even when it is not there.
    named = {root["store"] for root in found["roots"] if root["source"] != "default"}
    absent = [
        store for store in found["stores"] if store not in present and store["store"] in named
    ]
    for store in (*present, *absent):
        yield from _store(store, found["roots"])
    yield from _own(found["archives"], found["cache"])
    if found["absent"]:
        yield f"\n{paragraph('Not found here: ' + ', '.join(found['absent']))}"
    yield from _largest(found)
    yield from _collection(found)
    if present:
        yield f"\nLast successful gc or tidy: {found['lastSuccessfulRun'] or 'never'}."
