import os
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from sessionctl import stores
from sessionctl.actions import restore as restoring
from sessionctl.cli import options, terminal
from sessionctl.engine import sessions
from sessionctl.model import Progress
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.model.units import counted, size_text
from sessionctl.state import settings as config
from sessionctl.state.lock import exclusive_run
from sessionctl.stores.protocol import Store
from sessionctl.vault import catalog
from sessionctl.vault.catalog import Archive


def restore(
    names: Annotated[
        list[str], typer.Argument(metavar="SESSION...", help="Sessions, or paths of archives.")
    ],
    keep: Annotated[bool, typer.Option("--keep", help="Keep the archives in any case.")] = False,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """Put archived sessions back, with any archived session that they need.

    Never overwrites a file. The archive is dropped only if no sweep could take the restored
    copy; one named by its path always stays.

    \b
    Example:
      sessionctl restore ses_billing
    """
    policy, done, failed = config.load().policy(), [], []
    with exclusive_run(), terminal.progress() as progress:
        for owner, archive, by_path in _archives(names, stores.select(store), progress):
            try:
                done.append(
                    restoring.restore(owner, archive, policy, progress, keep=keep or by_path)
                )
            except (OSError, SessionctlError) as error:
                failed.append({"path": archive.path, "error": explain(error)})
    if as_json:
        terminal.emit_json({"restored": [_entry(restored) for restored in done], "failed": failed})
    for restored in () if as_json else done:
        files = f"{counted(len(restored.paths), 'file')}, {size_text(restored.bytes)} written"
        terminal.say(
            terminal.styled(f"Restored {restored.archive.manifest.session.id}: {files}.", bold=True)
        )
        for note in restored.notes:
            terminal.say(terminal.paragraph(note, "  "))
    for failure in failed:
        terminal.error(failure["error"])
    raise typer.Exit(1 if failed else 0)


def _archives(
    names: Sequence[str], searched: Sequence[str], progress: Progress
) -> list[tuple[Store, Archive, bool]]:
    """Each archive once, after those it needs, with whether it was named by its path."""
    paths = [name for name in names if name.endswith(catalog.SUFFIX) and os.path.isfile(name)]
    found = {}
    for archive in map(catalog.at, paths):
        (name,) = stores.select([archive.manifest.session.store])[:1]
        found[archive.path] = stores.open_store(name), archive, True
    known, problems = (
        sessions.everything(searched, progress) if len(paths) < len(names) else ([], [])
    )
    for name in (name for name in names if name not in paths):
        try:
            chosen = sessions.resolve(name, [k for k in known if k.archives], "archived session")
        except SessionctlError as error:
            unread = [
                f"This archive cannot be read: {p}"
                for p in problems
                if p.path.endswith(catalog.SUFFIX)
            ]
            raise SessionctlError("\n".join([str(error), *unread[:5]])) from None
        absent = [k for k in reversed(sessions.needed_by(chosen, known)) if k.session.archive]
        for each in (*absent, chosen):
            found.setdefault(each.archives[-1].path, (each.store, each.archives[-1], False))
    return list(found.values())


def _entry(restored: restoring.Restored) -> dict[str, Any]:
    about = restored.archive.manifest.session
    return {
        "store": about.store,
        "session": about.id,
        "archive": restored.archive.path,
        "archiveKept": restored.archive_kept,
        "files": list(restored.paths),
        "bytesWritten": restored.bytes,
        "mtimesRefreshed": restored.refreshed,
        "notes": list(restored.notes),
    }
