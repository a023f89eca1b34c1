"""The Store protocol for any agent. A subclass gives its layout and reads its records."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, ClassVar

from msgspec import Struct

from sessionctl.cache import FactCache
from sessionctl.errors import DamagedError, explain
from sessionctl.model import (
    DAY,
    Belongings,
    Compaction,
    Entry,
    Extra,
    File,
    Finding,
    Hold,
    Inventory,
    Keep,
    Policy,
    Problem,
    Progress,
    Root,
    Session,
    Survey,
    Threat,
)
from sessionctl.stores.agents import jsonl
from sessionctl.stores.agents.layout import LOG_KINDS, SESSION_KINDS, Found, Layout, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.protocol import Keeper, RefStore
from sessionctl.system import jsontext
from sessionctl.units import counted, iso

TRANSCRIPT = Keep("transcript", "gc never removes an agent's transcript; archive can")
#: How far ahead doctor warns of an agent's own sweep.
NOTICE = 7 * DAY


class Facts(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """What the two ends of a transcript say."""

    title: str | None
    project: str | None
    newest: float | None
    id: str | None = None  # where the file's name does not give it
    needs: tuple[str, ...] = ()
    helper_of: str | None = None


class Title(Struct, frozen=True, array_like=True, tag=True, gc=False):
    text: str | None


class Mentions(Struct, frozen=True, array_like=True, tag=True):
    names: frozenset[str]


class Marks(Struct, frozen=True):
    """What the agent records about its sessions outside their own files."""

    pinned: set[str] = set()
    titles: dict[str, str] = {}


class _Watch:
    """The Keeper of an agent: it has no rows, and only watches for a session coming to life."""

    def __init__(self, store: "AgentStore") -> None:
        self._store = store
        self._live: Mapping[str, Live] = {}

    def transaction(self) -> AbstractContextManager[None]:
        self._live = self._store.live()
        return nullcontext()

    def objection(self, session: Session) -> Keep | None:
        return _in_use(self._live.get(session.id), session.last_activity, time.time())

    def drop_rows(self, session: Session) -> None:
        pass

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Compaction | None, Problem | None]:
        return None, None


def _in_use(live: Live | None, last_activity: float, now: float) -> Keep | None:
    return live.why if live and now - last_activity < live.patience else None


def settings(path: str) -> dict[str, Any]:
    """An agent's settings. Without them its defaults hold, and those delete soonest."""
    with suppress(OSError, DamagedError):
        return jsontext.read_settings(path)
    return {}


def transcripts(session: Session) -> list[str]:
    return [file.path for file in session.files if file.kind == "transcript"]


class AgentStore(ABC):
    name: str
    title: str
    variables: Sequence[str]
    restore_note = "The agent cannot list or resume an archived session until it is restored."
    rules: ClassVar[Sequence[Rule]]
    #: Bytes that stand in any path of a spill or log, and the part of the path that names it.
    mention_markers: ClassVar[Sequence[bytes]] = ()
    mention_pattern: ClassVar[str] = r"(?!)"
    archived_folder: ClassVar[str | None] = None
    reads_ancestors = False
    refs: RefStore | None = None
    _found: Found

    def __init__(self) -> None:
        self.roots = self.locate()
        self._layout = Layout(self.rules)
        self._cache = FactCache(self.name)
        self._newest: dict[str, float] = {}

    @abstractmethod
    def locate(self) -> Sequence[Root]: ...

    @abstractmethod
    def read_facts(self, path: str) -> Facts: ...

    @abstractmethod
    def conversation(self, session: Session, needed: Sequence[Session]) -> Iterator[Entry]: ...

    def live(self) -> Mapping[str, Live]:
        return {}

    def marks(self, found: Found) -> Marks:
        """Raises OSError or DamagedError when pins exist but cannot be read."""
        return Marks()

    def threat(self, session: Session, kind: str, policy: Policy) -> Threat | None:
        return None

    def retention_fix(self) -> str:
        """How to turn off the sweep that threatens transcripts."""
        return f"Change the retention in {self.title}'s settings"

    def over_count(self, sessions: Sequence[Session]) -> Collection[str]:
        """Ids that the agent will delete for their number, whatever their age."""
        return ()

    def scan(self, policy: Policy | None, progress: Progress) -> Inventory:
        self._policy = policy
        self._found = found = self._layout.scan(self.roots)
        problems, holds = list(found.unreadable), []
        marks, live = Marks(), {}
        try:
            marks = self.marks(found)
            live = dict(self.live()) if policy else {}
        except (OSError, DamagedError) as error:
            message = f"{self.title}'s pins or signs of life cannot be read ({explain(error)})"
            holds.append(Hold("marks-unreadable", message, "Repair that file, then try again."))
        for problem in found.unreadable:
            if self._may_hold_sessions(problem.path):
                fix = "Make that folder readable, then try again."
                holds.append(Hold("folder-unreadable", f"{problem}; sessions may be in there", fix))
        now = policy.now if policy else 0
        sessions = list(self._sessions(marks, live, now, problems, progress))
        logs = self._logs(sessions, live, progress) if policy and policy.logs and not holds else []
        return Inventory(self.name, sessions, logs, {}, holds, problems)

    def _may_hold_sessions(self, folder: str) -> bool:
        tops = {rule.folder.partition("/")[0].partition("(")[0] for rule in self.rules}
        relatives = (os.path.relpath(folder, root.path).split(os.sep)[0] for root in self.roots)
        return any(top == "." or top in tops for top in relatives)

    def _sessions(
        self,
        marks: Marks,
        live: Mapping[str, Live],
        now: float,
        problems: list[Problem],
        progress: Progress,
    ) -> Iterator[Session]:
        listed = sorted(
            self._found.by_kind["transcript"], key=lambda t: os.path.basename(t[1].path)
        )
        read = self._cache.read(
            "transcripts", [f for _, f in listed], self.read_facts, Facts, progress
        )
        grouped: defaultdict[str, list[tuple[File, Facts]]] = defaultdict(list)
        damage: dict[str, Problem] = {}
        for (named, file), facts in zip(listed, read, strict=True):
            known = Facts(None, None, None) if isinstance(facts, Problem) else facts
            session_id = known.id or named or os.path.basename(file.path).partition(".")[0]
            grouped[session_id].append((file, known))
            if isinstance(facts, Problem):
                problems.append(damage.setdefault(session_id, facts))
        companions, titles = self._companions(), self._titles() | marks.titles
        helpers = defaultdict(list)
        for session_id, copies in grouped.items():
            if parent := copies[0][1].helper_of:
                helpers[parent].append(session_id)
        for session_id, copies in grouped.items():
            # Transcripts go last: until then, an interrupted archive run can be run again.
            files = (*companions.get(session_id, ()), *[file for file, _ in copies])
            self._newest[session_id] = newest = max([facts.newest or 0 for _, facts in copies])
            last = max(newest, max([file.mtime_ns for file in files]) / 1e9)
            needs = {need for _, facts in copies for need in facts.needs} - {session_id}
            in_use = _in_use(live.get(session_id), last, now)
            if not in_use and session_id in marks.pinned:
                in_use = Keep("pinned", f"pinned in {self.title}")
            yield Session(
                self.name,
                session_id,
                session_id,
                last,
                files,
                title=titles.get(session_id) or copies[-1][1].title or copies[0][1].title,
                project=copies[-1][1].project or copies[0][1].project,
                needs=(*sorted(needs), *helpers.get(session_id, ())),
                helper_of=copies[0][1].helper_of,
                in_use=in_use,
                problem=damage.get(session_id),
                exempt=TRANSCRIPT,
                archived=files[-1].path.rsplit(os.sep, 2)[1] == self.archived_folder,
            )

    def _companions(self) -> Mapping[str, list[File]]:
        by_id = defaultdict(list)
        for kind in sorted(SESSION_KINDS - {"transcript"}):
            for session_id, file in self._found.by_kind[kind]:
                if session_id:
                    by_id[self._found.aliases.get(session_id, session_id)].append(file)
        return by_id

    def _titles(self) -> dict[str, str]:
        def reader(path: str) -> Title:
            found = jsontext.read_object(path)
            return Title(jsontext.headline(found.get("displayName") or found.get("customTitle")))

        listed = self._found.by_kind["title"]
        read = self._cache.read("titles", [file for _, file in listed], reader, Title)
        return {
            session_id: title.text
            for (session_id, _), title in zip(listed, read, strict=True)
            if session_id and isinstance(title, Title) and title.text
        }

    def _users(
        self, wanted: Sequence[File], sessions: Sequence[Session], progress: Progress
    ) -> tuple[dict[str, set[str]], set[str]]:
        """Who mentions each wanted file, by path, and who might because they cannot be read."""
        pattern = re.compile(self.mention_pattern)

        def reader(path: str) -> Mentions:
            return Mentions(frozenset(jsonl.mentions(path, self.mention_markers, pattern)))

        texts = [
            (session.id, file)
            for session in (sessions if wanted else ())
            for file in session.files
            if file.kind in ("transcript", "subagent")
        ]
        by_name, unknown = defaultdict(set), set()
        files = [file for _, file in texts]
        read = self._cache.read("mentions", files, reader, Mentions, progress) if files else []
        for (session_id, _), found in zip(texts, read, strict=True):
            if isinstance(found, Problem):
                unknown.add(session_id)
            else:
                for name in found.names:
                    by_name[name].add(session_id)
        names = {f.path: pattern.findall(f.path.replace(os.sep, "/"))[-1:] for f in wanted}
        return {path: by_name[name[0]] if name else set() for path, name in names.items()}, unknown

    def _logs(
        self, sessions: Sequence[Session], live: Mapping[str, Live], progress: Progress
    ) -> list[Extra]:
        busy = {s.id for s in sessions if s.in_use} | (live.keys() - {s.id for s in sessions})
        running = any(s.in_use and s.in_use.reason == "live" for s in sessions) or any(
            sign.patience > DAY for sign in live.values()
        )
        logs = [
            (session_id, file)
            for kind in sorted(LOG_KINDS)
            for session_id, file in self._found.by_kind[kind]
            # A snapshot that names no session may be that of any that is running.
            if (session_id not in busy if session_id else not running)
        ]
        users, unknown = self._users([file for _, file in logs], sessions, progress)
        return [
            Extra(file, file.mtime, None, session_id, (session_id or "?",), log=True)
            for session_id, file in logs
            if not users[file.path] and not unknown
        ]

    def belongings(
        self, inventory: Inventory, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, Belongings]:
        spills = self._found.by_kind["spill"]
        users, unknown = self._users([file for _, file in spills], inventory.sessions, progress)
        owners = {f.path: s.id for s in inventory.sessions for f in s.files if f.kind == "spill"}
        used: defaultdict[str, dict[File, frozenset[str]]] = defaultdict(dict)
        for _, file in spills:
            known = users[file.path] | ({owners[file.path]} if file.path in owners else set())
            for session_id in known:
                used[session_id][file] = frozenset(known | unknown)
        folders = defaultdict[str, list[str]](list)
        for session_id, paths in self._found.folders.items():
            folders[self._found.aliases.get(session_id, session_id)] += paths
        return {
            session.key: Belongings(
                tuple(file for file in used[session.id] if owners.get(file.path) != session.id),
                tuple(folders[session.id]),
                {file.path: sharers for file, sharers in used[session.id].items()},
            )
            for session in sessions
        }

    def survey(self, inventory: Inventory, verify: bool, progress: Progress) -> Survey:
        policy = self._policy
        return Survey(self._found.by_root, list(self._expiry(inventory, policy)) if policy else [])

    def _expiry(self, inventory: Inventory, policy: Policy) -> Iterator[Finding]:
        due, surplus = [], self.over_count(inventory.sessions)
        for session in inventory.sessions:
            if threat := self.threat(session, "transcript", policy):
                since = session.files[-1].mtime if threat.by_mtime else self._newest[session.id]
                due.append(policy.now if session.id in surplus else since + threat.max_age)
        if soon := [when for when in due if when <= policy.now + NOTICE]:
            overdue = sum(when <= policy.now for when in soon)
            first = (
                f"{overdue:,} at its next start"
                if overdue
                else f"the first on {iso(min(soon))[:10]}"
            )
            message = (
                f"{self.title} will itself delete {counted(len(soon), 'session')} within 7 days"
            )
            fix = (
                f"{self.retention_fix()}, or keep copies: "
                f"sessionctl archive --store {self.name} --older-than 1d --copy"
            )
            yield Finding("agent-will-delete", "warning", f"{message}, {first}", fix)

    def forecast(self, sessions: Sequence[Session], policy: Policy) -> Compaction | None:
        return None

    def keeper(self, sessions: Sequence[Session], policy: Policy) -> Keeper:
        return _Watch(self)

    def archive_refusal(self, session: Session) -> Keep | None:
        if session.problem and session.problem.code == "inaccessible":
            return Keep("unreadable", str(session.problem))
        return None

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        if folder:
            return self._layout.is_session_folder(root, relative)
        return self._layout.kind_of(root, relative) in SESSION_KINDS
