"""One scan of an agent's home, and what can be asked of it afterwards."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionctl.model import (
    DAY,
    File,
    Finding,
    Hold,
    Inventory,
    LooseFile,
    Policy,
    Problem,
    Progress,
    Reason,
    RelatedFiles,
    Session,
    Survey,
)
from sessionctl.model.errors import DamagedError, explain
from sessionctl.model.units import counted, iso
from sessionctl.state.cache import FactCache
from sessionctl.stores.agents.layout import LOG_KINDS, SESSION_KINDS
from sessionctl.stores.agents.markers import Live, Watch, in_use
from sessionctl.stores.agents.mentions import users_of
from sessionctl.system import jsontext

if TYPE_CHECKING:
    from sessionctl.stores.agents.base import AgentStore

TRANSCRIPT = Reason("transcript", "gc never removes an agent's transcript; archive can")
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


class PinsAndTitles(Struct, frozen=True):
    """What the agent records about its sessions outside their own files."""

    pinned: set[str] = set()
    titles: dict[str, str] = {}


def _stem(path: str) -> str:
    return jsontext.well_formed(os.path.basename(path).partition(".")[0])


def _unarchivable(problem: Problem | None) -> Reason | None:
    return (
        Reason("unreadable", str(problem)) if problem and problem.code == "inaccessible" else None
    )


class AgentSnapshot:
    def __init__(self, store: "AgentStore", policy: Policy | None, progress: Progress) -> None:
        self._store, self._policy, self._cache = store, policy, FactCache(store.name)
        self._newest: dict[str, float] = {}
        self._found = found = store.layout.scan(store.roots)
        problems, holds = list(found.unreadable), []
        marks, live = PinsAndTitles(), {}
        try:
            marks = self._store.marks(found)
            live = dict(self._store.live()) if policy else {}
        except (OSError, DamagedError) as error:
            message = (
                f"{self._store.title}'s pins or signs of life cannot be read ({explain(error)})"
            )
            holds.append(Hold("marks-unreadable", message, "Repair that file, then try again."))
        for problem in found.unreadable:
            if self._may_hold_sessions(problem.path):
                fix = "Make that folder readable, then try again."
                holds.append(Hold("folder-unreadable", f"{problem}; sessions may be in there", fix))
        now = policy.now if policy else 0
        sessions = list(self._sessions(marks, live, now, problems, progress))
        logs = self._logs(sessions, live, progress) if policy and policy.logs and not holds else []
        self.inventory = Inventory(self._store.name, sessions, logs, {}, holds, problems)

    def _may_hold_sessions(self, folder: str) -> bool:
        tops = {rule.folder.partition("/")[0].partition("(")[0] for rule in self._store.rules}
        relatives = (
            os.path.relpath(folder, root.path).split(os.sep)[0] for root in self._store.roots
        )
        return any(top == "." or top in tops for top in relatives)

    def _sessions(
        self,
        marks: PinsAndTitles,
        live: Mapping[str, Live],
        now: float,
        problems: list[Problem],
        progress: Progress,
    ) -> Iterator[Session]:
        listed = sorted(
            self._found.by_kind["transcript"], key=lambda t: os.path.basename(t[1].path)
        )
        read = self._cache.read(
            "transcripts", [f for _, f in listed], self._store.read_facts, Facts, progress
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
                why = Reason("pinned", f"pinned in {self._store.title}")
            yield Session(
                self._store.name,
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
                unarchivable=_unarchivable(damage.get(session_id)),
                archived=files[-1].path.rsplit(os.sep, 2)[1] == self._store.archived_folder,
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
    ) -> list[LooseFile]:
        busy = {s.id for s in sessions if s.in_use} | (live.keys() - {s.id for s in sessions})
        running = any(s.in_use and s.in_use.code == "live" for s in sessions) or any(
            sign.patience > DAY for sign in live.values()
        )
        logs = [
            (session_id, file)
            for kind in sorted(LOG_KINDS)
            for session_id, file in self._found.by_kind[kind]
            # A snapshot that names no session may be that of any that is running.
            if (session_id not in busy if session_id else not running)
        ]
        users = users_of([f for _, f in logs], sessions, self._store.naming, self._cache, progress)
        return [
            LooseFile(
                file, file.mtime, None, session_id, (session_id,) if session_id else (), log=True
            )
            for session_id, file in logs
            if not users.by_path[file.path] and not users.unknown
        ]

    def related_files(
        self, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, RelatedFiles]:
        spills = [file for _, file in self._found.by_kind["spill"]]
        users = users_of(spills, self.inventory.sessions, self._store.naming, self._cache, progress)
        owners = {
            f.path: s.id for s in self.inventory.sessions for f in s.files if f.kind == "spill"
        }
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
            session.key: RelatedFiles(
                tuple(file for file in used[session.id] if owners.get(file.path) != session.id),
                tuple(folders[session.id]),
                {file.path: sharers for file, sharers in used[session.id].items()},
            )
            for session in sessions
        }

    def survey(self, verify: bool, progress: Progress) -> Survey:
        policy = self._policy
        return Survey(self._found.by_root, list(self._expiry(policy)) if policy else [])

    def _expiry(self, policy: Policy) -> Iterator[Finding]:
        due, surplus = [], self._store.over_count(self.inventory.sessions, self._newest)
        for session in self.inventory.sessions:
            if retention := self._store.retention(session, "transcript", policy):
                since = session.files[-1].mtime if retention.by_mtime else self._newest[session.id]
                due.append(policy.now if session.id in surplus else since + retention.max_age)
        if soon := [when for when in due if when <= policy.now + NOTICE]:
            overdue = sum(when <= policy.now for when in soon)
            first = (
                f"{overdue:,} at its next start"
                if overdue
                else f"the first on {iso(min(soon))[:10]}"
            )
            message = f"{self._store.title} will itself delete {counted(len(soon), 'session')} within 7 days"
            fix = (
                f"{self._store.retention_fix()}, or keep copies: "
                f"sessionctl archive --store {self._store.name} --older-than 1d --copy"
            )
            yield Finding("agent-will-delete", "warning", f"{message}, {first}", fix)

    def guard(self, sessions: Sequence[Session], *, collecting: bool) -> Watch:
        return Watch(self._store.live)
