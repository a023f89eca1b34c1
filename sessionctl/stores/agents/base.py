"""The Store protocol for any agent. A subclass gives its layout and reads its records."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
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
from sessionctl.stores.agents.layout import LOG_KINDS, SESSION_KINDS, Found, Layout, Rule
from sessionctl.stores.agents.markers import Live, Watch, in_use
from sessionctl.stores.agents.mentions import Naming, users_of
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


class Marks(Struct, frozen=True):
    """What the agent records about its sessions outside their own files."""

    pinned: set[str] = set()
    titles: dict[str, str] = {}


def settings(path: str) -> dict[str, Any]:
    """An agent's settings. Without them its defaults hold, and those delete soonest."""
    with suppress(OSError, DamagedError):
        return jsontext.read_settings(path)
    return {}


def _stem(path: str) -> str:
    return jsontext.well_formed(os.path.basename(path).partition(".")[0])


def transcripts(session: Session) -> list[str]:
    return [file.path for file in session.files if file.kind == "transcript"]


class AgentStore(ABC):
    name: str
    title: str
    variables: Sequence[str]
    restore_note = "The agent cannot list or resume an archived session until it is restored."
    rules: ClassVar[Sequence[Rule]]
    naming: ClassVar[Naming] = Naming()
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
            session_id = known.id or named or _stem(file.path)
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
            why = in_use(live.get(session_id), last, now)
            if not why and session_id in marks.pinned:
                why = Keep("pinned", f"pinned in {self.title}")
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
                in_use=why,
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
        users = users_of([f for _, f in logs], sessions, self.naming, self._cache, progress)
        return [
            Extra(file, file.mtime, None, session_id, (session_id,) if session_id else (), log=True)
            for session_id, file in logs
            if not users.by_path[file.path] and not users.unknown
        ]

    def belongings(
        self, inventory: Inventory, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, Belongings]:
        spills = [file for _, file in self._found.by_kind["spill"]]
        users = users_of(spills, inventory.sessions, self.naming, self._cache, progress)
        owners = {f.path: s.id for s in inventory.sessions for f in s.files if f.kind == "spill"}
        used: defaultdict[str, dict[File, frozenset[str]]] = defaultdict(dict)
        for file in spills:
            known = users.by_path[file.path] | (
                {owners[file.path]} if file.path in owners else set()
            )
            for session_id in known:
                used[session_id][file] = frozenset(known | users.unknown)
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
        return Watch(self.live)

    def archive_refusal(self, session: Session) -> Keep | None:
        if session.problem and session.problem.code == "inaccessible":
            return Keep("unreadable", str(session.problem))
        return None

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        if folder:
            return self._layout.is_session_folder(root, relative)
        return self._layout.kind_of(root, relative) in SESSION_KINDS
