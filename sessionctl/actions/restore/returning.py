"""Carrying out a restore's tasks."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.report import failing_alone
from sessionctl.actions.restore import remarks
from sessionctl.actions.restore.choosing import Task
from sessionctl.engine import plans
from sessionctl.engine.compress import SUFFIX as COMPRESSED
from sessionctl.engine.compress import Decompressor
from sessionctl.engine.pack import Repacker
from sessionctl.engine.put_back import Restorer
from sessionctl.engine.remove import carry_out
from sessionctl.engine.run import Run
from sessionctl.engine.workspace import Scanned, Workspace, is_home_of
from sessionctl.model import (
    PRIMARY_KINDS,
    ROWS,
    ByteCount,
    Outcome,
    Plan,
    Policy,
    Problem,
    Removal,
    Session,
)
from sessionctl.model.errors import DamagedError, SessionctlError, SettingsError
from sessionctl.state import restores
from sessionctl.vault.catalog import Archive
from sessionctl.vault.manifest import Manifest


class Options(Struct, frozen=True):
    drop: bool = False  # remove each chosen archive once its content is back
    moves: Sequence[tuple[str, str]] = ()  # a project at or below the first is now at the second
    here: bool = False  # into the home now in force, whichever it came from

    def moved(self, path: str | None) -> str | None:
        """The old path may be another system's, with the other kind of slash."""
        for old, new in sorted(self.moves, key=lambda move: -len(move[0])):
            if path and path.startswith(old) and (rest := path[len(old) :])[:1] in ("", "/", "\\"):
                return os.path.join(new, *filter(None, rest.split(rest[:1] or "/")))
        return None


class Restored(Struct, frozen=True):
    session: Session
    archive: str | None  # None when it was only compressed
    files: Sequence[str] = ()
    written: int = 0
    refreshed: int = 0
    archive_kept: bool = True
    notes: Sequence[str] = ()


def parse_move(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old.strip() or not new.strip():
        raise SettingsError(f"--map: {text!r} is not OLD=NEW, such as /Users/me=/home/me")
    return os.path.expanduser(old).rstrip("/\\"), os.path.abspath(os.path.expanduser(new))


def _refuse_a_twin(home: Scanned, manifest: Manifest, targets: set[str]) -> None:
    """The session may be there under another name: begun afresh, moved, or compressed."""
    for about in manifest.sessions:
        if (live := home.in_place.get(about.key)) and not live.orphan:
            there = [file.path for file in live.files if file.kind in PRIMARY_KINDS]
            has_rows = any(packed.kind == ROWS for packed in manifest.files_of(about.key))
            if targets.isdisjoint(there) and (there or not has_rows):
                raise SessionctlError(
                    f"session {live.id} is there already, as {there[0] if there else 'rows'}, so "
                    "nothing was restored. Archive or remove that one first."
                )


class Returning:
    def __init__(self, workspace: Workspace, options: Options, policy: Policy, run: Run) -> None:
        self._workspace, self._options, self._policy, self._run = workspace, options, policy, run
        self.outcome = Outcome()
        self._passed = self._total = 0
        # Store -> the key of each session that is back -> its new project.
        self._back: defaultdict[str, dict[str, str | None]] = defaultdict(dict)

    def _tick(self, size: int) -> None:
        self._passed += size
        self._run.progress("Restoring", self._passed, ByteCount(self._total))
        if self._run.stopped():
            raise SessionctlError("interrupted, and left as it was")

    def _refuse_another_home(self, task: Task, manifest: Manifest) -> None:
        store = task.home.store
        mapped = self._options.moved(os.path.normpath(os.path.expanduser(manifest.home or "")))
        if not (self._options.here or mapped == store.home or is_home_of(store, manifest.home)):
            raise SessionctlError(
                f"session {manifest.session.id} came from {manifest.home}, and {store.title}'s "
                f"home is now {store.home}. Run with that home's variables, or add --here to put "
                "it into this one."
            )

    def _settle_archive(self, task: Task, archive: Archive, *, as_packed: bool) -> str | None:
        """Where it is afterwards. What was put aside must not expire once it is wanted again."""
        name, drop = task.home.store.name, self._options.drop and task.chosen and as_packed
        if not drop and (archive.head.purpose != "trash" or self._workspace.vault.source):
            return archive.path
        plan = Plan(name, [Removal("restored", files=archive.files, owner=archive.head.session.id)])
        repacker = None if drop else Repacker(name, os.path.dirname(archive.path), "backup", inf)
        outcome = carry_out(plan, self._run, None, repacker)
        self.outcome.failed += outcome.failed
        return outcome.done[0].path if outcome.done else archive.path

    def _unpack(self, task: Task, archive: Archive) -> Restored:
        if not archive.file:
            raise SessionctlError(f"{archive.path} is not there; connect its volume")
        store, manifest = task.home.store, archive.manifest()
        moves = {about.key: self._options.moved(about.project) for about in manifest.sessions}
        projects = {key: project for key, project in moves.items() if project}
        try:
            if manifest.session.key != archive.head.session.key:
                raise DamagedError("it is not the archive that was listed")
            self._refuse_another_home(task, manifest)
            restorer = Restorer(store, manifest, projects, self._policy)
            _refuse_a_twin(task.home, manifest, set(restorer.result.targets.values()))
            put = restorer.run(archive.path, self._tick)
        except DamagedError as error:
            raise SessionctlError(f"{archive.path}: {error}") from None
        self._back[store.name] |= moves
        notes = list(remarks.notes(manifest, put, self._policy.now))
        unreadable = self._workspace.vault.unreadable(store.name)
        shortfalls = list(remarks.shortfalls(task, manifest, self._back[store.name], unreadable))
        for remark, is_shortfall in remarks.other_copies(task, manifest, put):
            (shortfalls if is_shortfall else notes).append(remark)
        self.outcome.failed += [Problem(archive.path, text, "not-whole") for text in shortfalls]
        path = self._settle_archive(task, archive, as_packed=not (projects or put.left_out))
        session = archive.session(archive.head.session)
        return Restored(
            replace(session, project=projects.get(session.key, session.project)),
            path or archive.path,
            list(put.targets.values()),
            put.written,
            put.refreshed,
            bool(path),
            notes,
        )

    def _decompress(self, home: Scanned, sessions: Sequence[Session]) -> Iterator[Restored]:
        plan = plans.in_place(home, sessions, "decompressed", self._policy.now, pins=False)
        guard = home.snapshot.guard([], collecting=False)
        outcome = carry_out(plan, self._run, guard, Decompressor(home.store.home))
        self.outcome.failed += outcome.failed
        for kept in outcome.kept:
            message = f"it stays compressed: {kept.why.detail}"
            self.outcome.failed.append(Problem(kept.session.files[0].path, message))
        for done in outcome.done:
            (session,) = done.removal.sessions
            self._back[home.store.name][session.key] = None
            files = [file.path.removesuffix(COMPRESSED) for file in session.files]
            yield Restored(session, None, files, done.written, archive_kept=False)

    def carry_out(self, tasks: Sequence[Task]) -> list[Restored]:
        self._total = sum(sum(task.archive.sizes.values()) for task in tasks if task.archive)
        restored, compressed = [], defaultdict(list)
        for task in (task for task in tasks if not self._run.stopped()):
            if not task.archive:
                compressed[task.home].append(task.session)
                continue
            with failing_alone(self.outcome, task.archive.path):
                restored.append(self._unpack(task, task.archive))
        for home, sessions in compressed.items():
            with failing_alone(self.outcome, home.store.home):
                restored += self._decompress(home, sessions)
        for name, projects in self._back.items():
            restores.record(name, projects)
        return restored
