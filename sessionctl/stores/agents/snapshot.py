"""One scan of an agent's home, and what can be asked of it afterwards."""

import glob
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sessionctl.model import (
    DAY,
    File,
    Hold,
    Inventory,
    LooseFile,
    Policy,
    Problem,
    Progress,
    RelatedFiles,
    Session,
    Survey,
)
from sessionctl.model.errors import DamagedError, explain
from sessionctl.state import volumes
from sessionctl.state.cache import FactCache
from sessionctl.stores import junk
from sessionctl.stores.agents import findings
from sessionctl.stores.agents.agent import Agent, PinsAndTitles
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import LOG_KINDS
from sessionctl.stores.agents.markers import Live, Watch, in_use, open_in
from sessionctl.stores.agents.mentions import Users, users_of
from sessionctl.stores.agents.sessions import Grouping, is_of_worth
from sessionctl.stores.optional import Trace
from sessionctl.stores.protocol import Guard
from sessionctl.system.processes import running


def _hold_for(folder: Problem) -> Hold:
    message = f"{folder}; sessions may be in there"
    if folder.code == "away":
        return Hold("volume-away", message, volumes.way_out(folder.path))
    return Hold("folder-unreadable", message, "Make that folder readable, then try again.")


class AgentSnapshot:
    """A subclass may replace `inventory` once this has set it, and extend any method."""

    def __init__(self, agent: Agent, policy: Policy | None, progress: Progress) -> None:
        self.agent, self.policy = agent, policy
        self.cache = FactCache(agent.name, home=agent.given_home or "")
        self.found = found = Found(agent.layout, agent.roots)
        self.live: Mapping[str, Live] = {}
        holds, marks = [_hold_for(folder) for folder in found.hidden], PinsAndTitles()
        try:
            marks = agent.marks(found)
            self.live = agent.live() if policy else {}
        except (OSError, DamagedError) as error:
            message = f"{agent.title}'s pins or signs of life cannot be read ({explain(error)})"
            holds.append(Hold("marks-unreadable", message, "Repair that file, then try again."))
        grouping = Grouping(agent, found, self.cache, progress)
        sessions = [*grouping.sessions(marks), *grouping.orphans()]
        if policy:
            self.live = {**self._signs_in_processes(sessions), **self.live}
            sessions = self._with_life(self._less_shared_spills(sessions, progress), policy.now)
        logs = self._logs(sessions, progress) if policy and policy.logs and not holds else []
        problems = [*dict.fromkeys([*found.unreadable, *found.hidden]), *grouping.problems]
        inventory = Inventory(agent.name, sessions, logs, {}, holds, problems)
        self._junk = junk.Junk(agent, sessions, None if holds else self.live.keys(), policy)
        self.inventory = self._junk.added_to(inventory)

    def _users(self, files: Sequence[File], among: Sequence[Session], progress: Progress) -> Users:
        return users_of(files, among, self.agent.naming, self.cache, progress)

    def _signs_in_processes(self, sessions: Sequence[Session]) -> Mapping[str, Live]:
        process = self.agent.process
        return open_in(running(*process), sessions) if process and sessions else {}

    def look_for_life(self) -> Mapping[str, Live]:
        """As `live`, but now."""
        return {**self._signs_in_processes(self.inventory.sessions), **self.agent.live()}

    def _with_life(self, sessions: list[Session], now: float) -> list[Session]:
        return [
            replace(session, in_use=why)
            if session.id in self.live and (why := in_use(self.live[session.id], session, now))
            else session
            for session in sessions
        ]

    def _less_shared_spills(self, sessions: list[Session], progress: Progress) -> list[Session]:
        """A spill that has outlived its session for the sake of a fork is no orphan's."""
        orphans = {session.id: session for session in sessions if session.orphan}
        spills = [f for orphan in orphans.values() for f in orphan.files if f.kind == "spill"]
        users = self._users(spills, sessions, progress).by_path
        shared = {path for path, ids in users.items() if ids - orphans.keys()}
        rest = [
            replace(orphan, files=tuple(f for f in orphan.files if f.path not in shared))
            for orphan in orphans.values()
        ]
        return [s for s in sessions if not s.orphan] + [s for s in rest if is_of_worth(s.files)]

    def _logs(self, sessions: Sequence[Session], progress: Progress) -> list[LooseFile]:
        busy = {s.id for s in sessions if s.in_use} | (self.live.keys() - {s.id for s in sessions})
        active = any(s.in_use and s.in_use.code == "live" for s in sessions) or any(
            sign.patience > DAY for sign in self.live.values()
        )
        logs = [
            (session_id, file)
            for kind in sorted(LOG_KINDS)
            for session_id, file in self.found.by_kind[kind]
            # A snapshot that names no session may be that of any that is running.
            if (session_id not in busy if session_id else not active)
        ]
        users = self._users([file for _, file in logs], sessions, progress)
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
        if not sessions:
            return {}
        everyone, spills = self.inventory.sessions, [f for _, f in self.found.by_kind["spill"]]
        users = self._users(spills, everyone, progress)
        holders = everyone if spills else ()
        owners = {f.path: s.id for s in holders for f in s.files if f.kind == "spill"}
        used: defaultdict[str, dict[File, frozenset[str]]] = defaultdict(dict)
        for file in spills:
            known = users.by_path[file.path] | set(filter(None, [owners.get(file.path)]))
            for session_id in known:
                used[session_id][file] = frozenset(known | users.unknown)
        folders = defaultdict[str, list[str]](list)
        for session_id, paths in self.found.folders.items():
            folders[self.found.aliases.get(session_id, session_id)] += paths
        return {
            session.key: RelatedFiles(
                tuple(file for file in used[session.id] if owners.get(file.path) != session.id),
                tuple(folders[session.id]),
                {file.path: sharers for file, sharers in used[session.id].items()},
            )
            for session in sessions
        }

    def survey(self, verify: bool, progress: Progress) -> Survey:
        agent, whole = self.agent, [s for s in self.inventory.sessions if not s.orphan]
        survey = Survey(
            {root.name: self.found.files_in(root.name) for root in agent.roots},
            [
                *findings.orphans(agent, self.inventory.sessions),
                *findings.strays(agent, self.found),
                *findings.other_homes(agent),
            ],
            expiring=agent.expiring(whole, self.policy.now) if self.policy else {},
        )
        logs = [file for kind in ("debug-log", "log") for _, file in self.found.by_kind[kind]]
        return self._junk.counted_in(survey, logs)

    def traces(self, sessions: Sequence[Session]) -> Sequence[Trace]:
        found: dict[str, str] = {}
        for session in sessions:
            for root in self.agent.roots:
                for pattern, what in self.agent.survivors(session).items():
                    for name in glob.glob(pattern, root_dir=root.path):
                        found[os.path.normpath(os.path.join(root.path, name))] = what
        ids = {session.id for session in sessions}
        for kind in sorted(LOG_KINDS):
            for session_id, file in self.found.by_kind[kind]:
                if session_id in ids:
                    found[file.path] = kind.replace("-", " ")
        for _, relative, file in self.found.strays:
            if any(session_id in relative for session_id in ids):
                found[file.path] = "a stray copy of the transcript"
        inside = [Trace(path, what) for path, what in found.items()]
        return [*inside, *junk.traces(self.agent, sessions)]

    def guard(self, sessions: Sequence[Session], *, collecting: bool) -> Guard:
        return Watch(self.look_for_life, self.cache)
