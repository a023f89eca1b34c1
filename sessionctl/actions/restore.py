"""restore: bring sessions back, with whatever they need, and say where the result is not whole."""

import os
from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.report import Confirm, alone, failing_alone, skipped, unasked
from sessionctl.engine import plans
from sessionctl.engine.compress import SUFFIX as COMPRESSED
from sessionctl.engine.compress import Decompressor
from sessionctl.engine.pack import Repacker, digests
from sessionctl.engine.put_back import PutBack, Restorer
from sessionctl.engine.remove import Run, carry_out, running
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed, needed_by
from sessionctl.engine.workspace import Scanned, Workspace, is_home_of
from sessionctl.model import (
    DAY,
    PRIMARY_KINDS,
    ROWS,
    ByteCount,
    Outcome,
    Plan,
    Policy,
    Problem,
    Progress,
    Removal,
    Session,
    no_progress,
)
from sessionctl.model.errors import DamagedError, NotFoundError, SessionctlError, SettingsError
from sessionctl.model.units import counted, duration_text
from sessionctl.state import restores
from sessionctl.stores.optional import CompressingSnapshot
from sessionctl.system.files import look
from sessionctl.system.shell import quote
from sessionctl.vault import catalog
from sessionctl.vault.catalog import Archive
from sessionctl.vault.manifest import Manifest
from sessionctl.vault.writing import name_start


class Options(Struct, frozen=True):
    drop: bool = False  # remove each chosen archive once its content is back
    moves: Sequence[tuple[str, str]] = ()  # a project at or below the first is now at the second
    here: bool = False  # into the home now in force, whichever it came from


class Restored(Struct, frozen=True):
    session: Session
    archive: str | None  # None when it was only compressed
    files: Sequence[str] = ()
    written: int = 0
    refreshed: int = 0
    archive_kept: bool = True
    notes: Sequence[str] = ()


class RestoreReport(Struct, frozen=True):
    restored: Sequence[Restored]  # of a dry run, those that would be
    failed: Sequence[Problem]  # with whatever makes a result less than whole
    interrupted: bool = False


class _Task(Struct, frozen=True):
    listed: Listed
    archive: Archive | None  # None to decompress
    chosen: bool = True  # and not just needed
    by_path: bool = False


def parse_move(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old.strip() or not new.strip():
        raise SettingsError(f"--map: {text!r} is not OLD=NEW, such as /Users/me=/home/me")
    return os.path.expanduser(old).rstrip("/\\"), os.path.abspath(os.path.expanduser(new))


def _moved(path: str | None, moves: Sequence[tuple[str, str]]) -> str | None:
    """The old path may be another system's, with the other kind of slash."""
    for old, new in sorted(moves, key=lambda move: -len(move[0])):
        if path and path.startswith(old) and (rest := path[len(old) :])[:1] in ("", "/", "\\"):
            parts = rest.split(rest[0]) if rest else []
            return os.path.join(new, *filter(None, parts))
    return None


def _compressed_files(listed: Listed, homes: dict[int, Scanned]) -> Session | None:
    """The session with just those, if its program would read them plain."""
    session = listed.session
    files = [f for f in session.files if f.kind == "transcript" and f.path.endswith(COMPRESSED)]
    files = [file for file in files if not os.path.lexists(file.path.removesuffix(COMPRESSED))]
    able = files and isinstance(homes[id(listed.store)].snapshot, CompressingSnapshot)
    return replace(session, files=tuple(files)) if able else None


class _Restore:
    def __init__(self, workspace: Workspace, options: Options, progress: Progress) -> None:
        self._workspace, self._options, self._progress = workspace, options, progress
        self._policy: Policy = workspace.policy()
        scanned = workspace.scan(None, progress)
        self._homes = {id(home.store): home for home in scanned}
        self._listed = workspace.listed(scanned, removed=None)
        self.outcome = Outcome()
        self._passed = 0
        self.back: dict[str, dict[str, str | None]] = {}  # store -> key -> its new project

    def _task_at(self, path: str) -> _Task:
        archive = catalog.at(path)
        about = archive.head.session
        homes = [home for home in self._homes.values() if home.store.name == about.store]
        if not homes:
            why = next((p.error for p in self._workspace.failed if p.path == about.store), None)
            raise SettingsError(
                why or f"{path} is of the store {about.store!r}, which is not selected"
            )
        home = next((home for home in homes if home.is_from_here(archive)), homes[0])
        copies = [a for a in home.copies.get(about.key, ()) if a.path != archive.path]
        same = [
            a for a in home.copies.get(about.key, ()) if a.file and os.path.samefile(a.path, path)
        ]
        listed = Listed(home.store, archive.session(about), [a for a in copies if a not in same])
        return _Task(listed, same[0] if same else archive, by_path=True)

    def _task_for(self, listed: Listed) -> _Task:
        in_place = _compressed_files(listed, self._homes)
        return _Task(listed, None if in_place else listed.archives[-1])

    def _named(self, selection: Selection) -> Iterator[_Task]:
        able = [e for e in self._listed if e.archives or _compressed_files(e, self._homes)]
        for name in selection.names:
            path = os.path.expanduser(name)
            if name.endswith(catalog.SUFFIX) and os.path.isfile(path):
                yield self._task_at(path)
                continue
            try:
                yield self._task_for(Selection([name]).apply(able, "archived session")[0])
            except NotFoundError as error:
                problems = [
                    p for n in self._workspace.names for p in self._workspace.vault.unreadable(n)
                ]
                unread = [f"This cannot be read: {p}" for p in (*self._workspace.failed, *problems)]
                raise NotFoundError("\n".join([str(error), *dict.fromkeys(unread[:5])])) from None

    def tasks(self, selection: Selection) -> list[_Task]:
        """Each archive once, after those that it needs."""
        if selection.names:
            chosen = list(self._named(selection))
        else:
            found = selection.apply([each for each in self._listed if not each.removed])
            away = (e for e in found if e.session.archive or _compressed_files(e, self._homes))
            chosen = list(map(self._task_for, away))
        tasks: dict[object, _Task] = {}
        for task in chosen:
            for needed in reversed(needed_by(task.listed, self._listed)):
                own = task.archive and needed.session.key in task.archive.sizes
                if needed.session.archive and not own:
                    tasks.setdefault(
                        needed.session.archive, _Task(needed, needed.archives[-1], False)
                    )
                elif (
                    not task.archive
                    and needed.session.helper_of
                    and _compressed_files(needed, self._homes)
                ):
                    tasks.setdefault(id(needed), _Task(needed, None))
            tasks[task.archive.path if task.archive else id(task.listed)] = task
        return list(tasks.values())

    def _refuse_misplacing(self, task: _Task, archive: Archive, targets: set[str]) -> None:
        store, home = task.listed.store, archive.head.home
        mapped = _moved(home, self._options.moves)
        if not (
            self._options.here or is_home_of(store, home) or (mapped and is_home_of(store, mapped))
        ):
            raise SessionctlError(
                f"session {archive.head.session.id} came from {home}, and {store.title}'s home is now "
                f"{store.home}. Run with that home's variables, or add --here to put it into this one."
            )
        live = {s.key: s for s in self._homes[id(store)].inventory.sessions if not s.orphan}
        for key in archive.sizes.keys() & live.keys():
            there = [file.path for file in live[key].files if file.kind in PRIMARY_KINDS]
            packs_rows = any(p.kind == ROWS for p in archive.manifest().files_of(key))
            if targets.isdisjoint(there) and (there or not packs_rows):
                raise SessionctlError(
                    f"session {live[key].id} is there already, as {there[0] if there else 'rows'}, so "
                    "nothing was restored. Archive or remove that one first."
                )

    def _shortfalls(self, task: _Task, archive: Archive, manifest: Manifest) -> Iterator[str]:
        """Why the session may be less than the user asked for."""
        store, name = task.listed.store, manifest.session.id
        home = self._homes[id(store)]
        anywhere = {each.session.key for each in home.listed} | archive.sizes.keys()
        for about in manifest.sessions:
            for key in sorted({*about.needs} - {*about.lacks} - anywhere):
                yield f"session {about.id} needs session {key}, which is neither there nor archived"
        for problem in () if task.by_path else self._workspace.vault.unreadable(store.name):
            if os.path.basename(problem.path).startswith(name_start(name)):
                yield f"another copy of session {name}, perhaps a later one, cannot be read: {problem}"

    def _compare(self, task: _Task, archive: Archive, put: PutBack) -> Iterator[tuple[str, bool]]:
        """What other copies hold beyond this one, and whether it is part of the conversation."""
        ours = {packed.member: (packed, path) for packed, path in put.targets.items()}
        ours |= {p.member: (p, "") for p in archive.manifest().files if p.kind == ROWS}
        for other in (a for a in task.listed.archives if a.path != archive.path):
            lacking = []
            for packed in other.manifest().files:
                own, path = (
                    ours.get(packed.member) or ours.get(packed.member + COMPRESSED) or (None, "")
                )
                if own is None or (own.member == packed.member and packed.size > own.size):
                    lacking.append(packed)
                elif own.member == packed.member and own.sha256 != packed.sha256:
                    # Records and rows are rewritten at every save; the rest only grows.
                    file = look(path) if packed.kind not in ("record", "companion", ROWS) else None
                    if (
                        file
                        and digests(file, [packed.size], lambda _: None).get(packed.size)
                        != packed.sha256
                    ):
                        lacking.append(packed)
            if lacking:
                note = (
                    f"another copy of session {archive.head.session.id} holds something that this one "
                    f"lacks ({lacking[0].member}): {quote(other.path)}"
                )
                yield (
                    note,
                    any(p.kind in (*PRIMARY_KINDS, ROWS) for p in lacking) and not task.by_path,
                )

    def _notes(self, archive: Archive, put: PutBack) -> Iterator[str]:
        yield from put.left_out
        if put.altered:
            yield f"{counted(len(put.altered), 'file')} now name the new project, and so differ from the archive, which stays."
        if not (sweeps := [each for each in put.retentions if each.max_age < inf]):
            return
        sweep = min(sweeps, key=lambda each: each.max_age)
        yield f"{sweep.sweeper} deletes such files after {duration_text(sweep.max_age)}."
        if put.refreshed:
            yield f"{counted(put.refreshed, 'file')} got today's date, so as not to go at once."
        overdue = archive.head.session.last_activity + sweep.max_age <= self._policy.now + DAY
        if overdue and not sweep.by_mtime:
            yield (
                f"{sweep.sweeper} goes by the date inside the session, and may delete it at its "
                "next start. Turn its retention off first; sessionctl doctor says how."
            )

    def _settle_archive(self, task: _Task, archive: Archive, partly: bool, run: Run) -> str | None:
        """Where it is afterwards. What was put aside must not expire once it is wanted again."""
        name, about = task.listed.store.name, archive.head.session
        drop = self._options.drop and task.chosen and not partly
        if not drop and (archive.head.purpose != "trash" or self._workspace.vault.source):
            return archive.path
        plan = Plan(name, [Removal("restored", files=archive.files, owner=about.id)])
        repacker = None if drop else Repacker(name, os.path.dirname(archive.path), "backup", inf)
        outcome = carry_out(plan, run, None, repacker)
        self.outcome.failed += outcome.failed
        return outcome.done[0].path if outcome.done else archive.path

    def _unpack(self, task: _Task, archive: Archive, total: int, run: Run) -> Restored:
        def tick(size: int) -> None:
            self._passed += size
            self._progress("Restoring", self._passed, ByteCount(total))
            if run.stopped():
                raise SessionctlError("interrupted")

        if not archive.file:
            raise SessionctlError(f"{archive.path} is not there; connect its volume")
        store, manifest = task.listed.store, archive.manifest()
        moves = (
            (about.key, _moved(about.project, self._options.moves)) for about in manifest.sessions
        )
        projects = {key: project for key, project in moves if project}
        try:
            restorer = Restorer(store, manifest, projects, self._policy)
            self._refuse_misplacing(task, archive, set(restorer.result.targets.values()))
            put = restorer.run(archive.path, tick)
        except DamagedError as error:
            raise SessionctlError(f"{archive.path}: {error}") from None
        self.back.setdefault(store.name, {}).update(
            {key: projects.get(key) for key in archive.sizes}
        )
        notes, shortfalls = (
            list(self._notes(archive, put)),
            list(self._shortfalls(task, archive, manifest)),
        )
        for note, matters in self._compare(task, archive, put):
            (shortfalls if matters else notes).append(note)
        self.outcome.failed += [Problem(archive.path, text, "not-whole") for text in shortfalls]
        path = self._settle_archive(task, archive, bool(projects or put.left_out), run)
        session = archive.session(archive.head.session)
        session = replace(session, project=projects.get(session.key, session.project))
        files = list(put.targets.values())
        return Restored(
            session, path or archive.path, files, put.written, put.refreshed, bool(path), notes
        )

    def _decompress(self, tasks: Sequence[_Task], run: Run) -> Iterator[Restored]:
        for home in self._homes.values():
            ours = (
                _compressed_files(t.listed, self._homes)
                for t in tasks
                if t.listed.store is home.store
            )
            if sessions := list(filter(None, ours)):
                plan = plans.in_place(home, sessions, "decompressed", self._policy.now, pins=False)
                guard = home.snapshot.guard([], collecting=False)
                outcome = carry_out(plan, run, guard, Decompressor(home.store.home))
                self.outcome.failed += outcome.failed
                self.outcome.failed += [
                    Problem(
                        k.session.files[0].path,
                        f"session {k.session.id} stays compressed: {k.why.detail}",
                    )
                    for k in outcome.kept
                ]
                for done in outcome.done:
                    (session,) = done.removal.sessions
                    self.back.setdefault(home.store.name, {})[session.key] = None
                    files = [file.path.removesuffix(COMPRESSED) for file in session.files]
                    yield Restored(session, None, files, done.written, archive_kept=False)

    def carry_out(self, tasks: Sequence[_Task]) -> list[Restored]:
        total = sum(sum(task.archive.sizes.values()) for task in tasks if task.archive)
        restored: list[Restored] = []
        with running(self._progress) as run:
            for task in (task for task in tasks if not run.stopped()):
                if task.archive:
                    with failing_alone(self.outcome, task.archive.path):
                        restored.append(self._unpack(task, task.archive, total, run))
            restored += self._decompress([task for task in tasks if not task.archive], run)
            self.outcome.interrupted = run.stopped()
            for name, projects in self.back.items():
                restores.record(name, projects)
        return restored


def restore(
    workspace: Workspace,
    selection: Selection,
    options: Options = Options(),  # noqa: B008
    *,
    dry_run: bool = False,
    confirm: Confirm = unasked,
    progress: Progress = no_progress,
) -> RestoreReport:
    """A name may be an archive's path. With no name and no condition, all that is archived."""
    with alone(dry_run):
        work = _Restore(workspace, options, progress)
        tasks, failed = work.tasks(selection), skipped(workspace, selection.names)
        if dry_run:
            planned = [
                Restored(t.listed.session, t.archive.path if t.archive else None) for t in tasks
            ]
            return RestoreReport(planned, failed)
        if tasks:
            confirm([task.listed.session for task in tasks])
        restored = work.carry_out(tasks)
    return RestoreReport(restored, [*failed, *work.outcome.failed], work.outcome.interrupted)
