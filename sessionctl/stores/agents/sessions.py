"""Putting an agent's files together as sessions."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial

from msgspec import Struct

from sessionctl.model import HOUR, File, Problem, Progress, Reason, Session
from sessionctl.state.cache import FactCache
from sessionctl.stores.agents.agent import Agent, PinsAndTitles
from sessionctl.stores.agents.found import Found
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system import jsontext

TRANSCRIPT = Reason("transcript", "gc never removes an agent's transcript; archive can")
ORPHAN = Reason("orphan", "its transcript is gone, and this may be all that is left; archive can")
_UNKNOWN = Facts()


class Text(Struct, frozen=True, array_like=True, tag=True, gc=False):
    text: str | None


def _read_title(path: str) -> Text:
    found = jsontext.read_object(path)
    return Text(jsontext.headline(found.get("displayName") or found.get("customTitle")))


def _read_owner(agent: Agent, path: str) -> Text:
    return Text(agent.read_owner(path))


def _name(listed: tuple[str | None, File]) -> str:
    return listed[1].path.rpartition(os.sep)[2]


def _combined(earlier: Facts, later: Facts) -> Facts:
    """Of two transcripts of one session."""
    return Facts(
        later.title or earlier.title,
        later.project or earlier.project,
        max(earlier.newest or 0, later.newest or 0),
        needs=(*earlier.needs, *later.needs),
        helper_of=earlier.helper_of,
        empty=earlier.empty and later.empty,
    )


def is_of_worth(companions: Sequence[File]) -> bool:
    """Whether they are more than the bookkeeping that an agent writes at any start."""
    return any(
        file.kind in ("subagent", "workflow", "file-history", "spill") for file in companions
    )


def _last_written(files: Sequence[File]) -> float:
    return max([file.mtime_ns for file in files]) / 1e9


class Grouping:
    """The transcripts and companions of each session id, and what they say."""

    def __init__(self, agent: Agent, found: Found, cache: FactCache, progress: Progress) -> None:
        self._agent, self._found, self._cache, self._progress = agent, found, cache, progress
        self.problems: list[Problem] = []
        self._damage: dict[str, Problem] = {}
        self._id_unknown = False
        self._transcripts = self._read_transcripts()
        self._companions = self._gather_companions()
        self._subagents = self._read_subagents()

    def _read_transcripts(self) -> Mapping[str, tuple[tuple[File, ...], Facts]]:
        listed = sorted(self._found.by_kind["transcript"], key=_name)
        files, reader = [file for _, file in listed], self._agent.read_facts
        read = self._cache.read("transcripts", files, reader, Facts, self._progress)
        by_id: dict[str, tuple[tuple[File, ...], Facts]] = {}
        for (named, file), facts in zip(listed, read, strict=True):
            known = _UNKNOWN if isinstance(facts, Problem) else facts
            session_id = known.id or named
            if not session_id:
                session_id = jsontext.well_formed(os.path.basename(file.path).partition(".")[0])
                self._id_unknown = True
            elif named and named != session_id:
                self._found.aliases.setdefault(named, session_id)
            if earlier := by_id.get(session_id):
                by_id[session_id] = (*earlier[0], file), _combined(earlier[1], known)
            else:
                by_id[session_id] = (file,), known
            if isinstance(facts, Problem):
                self.problems.append(facts)
                self._damage.setdefault(session_id, facts)
        return by_id

    def _gather_companions(self) -> Mapping[str, list[File]]:
        found, by_id = self._found, defaultdict[str, list[File]](list)
        for session_id, files in found.companions.items():
            by_id[found.aliases.get(session_id, session_id)] += files
        flat = [file for session_id, file in found.by_kind["subagent"] if not session_id]
        owners = self._cache.read("owners", flat, partial(_read_owner, self._agent), Text)
        for file, owner in zip(flat, owners, strict=True):
            if isinstance(owner, Problem):
                self.problems.append(owner)
            elif owner.text:
                by_id[owner.text].append(file)
        return by_id

    def _read_subagents(self) -> Mapping[str, list[Facts]]:
        """Only of those written well after their session's newest record: no other is newer."""
        late = []
        for session_id, files in self._companions.items():
            _, said = self._transcripts.get(session_id, ((), _UNKNOWN))
            since = (said.newest or 0) + HOUR
            late += [
                (session_id, file)
                for file in files
                if file.kind == "subagent" and file.mtime > since and file.path.endswith(".jsonl")
            ]
        files, by_id = [file for _, file in late], defaultdict(list)
        read = self._cache.read("subagents", files, self._agent.read_facts, Facts, self._progress)
        for (session_id, _), facts in zip(late, read, strict=True):
            if isinstance(facts, Facts):
                by_id[session_id].append(facts)
        return by_id

    def _titles(self) -> dict[str, str]:
        listed = self._found.by_kind["title"]
        read = self._cache.read("titles", [file for _, file in listed], _read_title, Text)
        return {
            session_id: title.text
            for (session_id, _), title in zip(listed, read, strict=True)
            if session_id and isinstance(title, Text) and title.text
        }

    def _last_activity(self, session_id: str, files: Sequence[File], dated: float) -> float:
        for facts in self._subagents.get(session_id, ()):
            dated = max(dated, facts.newest or 0)
        # A transcript that cannot be read may hold any date.
        return (
            max(dated, _last_written(files)) if not dated or session_id in self._damage else dated
        )

    def _unarchivable(self, session_id: str) -> Reason | None:
        problem = self._found.unreadable_of.get(session_id) or self._damage.get(session_id)
        unread = problem and problem.code in ("inaccessible", "folder")
        return Reason("unreadable", str(problem)) if unread else None

    def sessions(self, marks: PinsAndTitles) -> Iterator[Session]:
        agent, aliases, titles = self._agent, self._found.aliases, self._titles() | marks.titles
        pinned = Reason("pinned", f"pinned in {agent.title}")
        archived = f"{os.sep}{agent.archived_folder}" if agent.archived_folder else ()
        project_of, helpers = lru_cache(None)(agent.project_of), defaultdict(list)
        for session_id, (_, said) in self._transcripts.items():
            if said.helper_of:
                helpers[said.helper_of].append(session_id)
        for session_id, (own, said) in self._transcripts.items():
            # Transcripts go last: until then, an interrupted archive run can be run again.
            files = (*self._companions.get(session_id, ()), *own)
            folder = own[-1].path.rpartition(os.sep)[0]
            bases = said.needs and sorted({aliases.get(n, n) for n in said.needs} - {session_id})
            yield Session(
                agent.name,
                session_id,
                session_id,
                self._last_activity(session_id, files, said.newest or 0),
                files,
                title=titles.get(session_id) or said.title,
                project=said.project or project_of(folder),
                empty=said.empty,
                needs=(*bases, *helpers.get(session_id, ())),
                helper_of=said.helper_of,
                in_use=pinned if session_id in marks.pinned else None,
                problem=self._damage.get(session_id),
                exempt=TRANSCRIPT,
                unarchivable=self._unarchivable(session_id),
                archived=folder.endswith(archived),
            )

    def orphans(self) -> Iterator[Session]:
        """Companions whose transcript is gone, and not just out of sight."""
        if self._found.hidden or self._id_unknown:
            return
        strays = "\n".join(relative for _, relative, _ in self._found.strays)
        for session_id, files in self._companions.items():
            if session_id in self._transcripts or session_id in strays or not is_of_worth(files):
                continue
            last, said = self._last_activity(session_id, files, 0), self._subagents.get(session_id)
            yield Session(
                self._agent.name,
                session_id,
                session_id,
                last,
                tuple(files),
                project=said[0].project if said else None,
                orphan=True,
                exempt=ORPHAN,
                unarchivable=self._unarchivable(session_id),
            )
