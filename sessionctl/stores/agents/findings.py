"""What doctor says about an agent's home: sessions that the agent, or we, would overlook."""

import glob
import json
import os
from collections.abc import Iterator, Sequence

from sessionctl.model import File, Finding, Session
from sessionctl.model.units import counted, size_text
from sessionctl.state import paths
from sessionctl.stores import locating
from sessionctl.stores.agents.agent import Agent
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import Layout
from sessionctl.system import shell

#: A fix names every session that it acts on, and has to fit on a command line.
_NAMED_AT_ONCE = 50


def orphans(agent: Agent, sessions: Sequence[Session]) -> Iterator[Finding]:
    left = [s for s in sessions if s.orphan and not s.in_use and not s.unarchivable]
    if left:
        left.sort(key=lambda session: -session.size)
        first, *more = sorted(session.id for session in left[:_NAMED_AT_ONCE])
        ids = " ".join([shell.operand(first), *map(shell.quote, more)])
        yield Finding(
            "orphaned-folder",
            "info",
            f"{agent.title} has files of {counted(len(left), 'session')} whose transcript is gone "
            f"({size_text(sum(session.size for session in left))}). They may be all that is left",
            f"sessionctl archive --store {agent.name} {ids}",
        )


def _unused_name(path: str) -> str:
    names = (f"{path}.shorter{number or ''}" for number in range(1000))
    return next((name for name in names if not os.path.lexists(name)), path)


def _fuller_copy(agent: Agent, transcript: File, copy: File) -> Finding:
    aside = shell.move(transcript.path, _unused_name(transcript.path))
    return Finding(
        "fuller-copy",
        "warning",
        f"{copy.path} ({size_text(copy.size)}) holds more than the transcript that {agent.title} "
        f"reads ({size_text(transcript.size)}). Quit that session; the fix keeps both files",
        shell.in_turn(aside, shell.move(copy.path, transcript.path)),
    )


def _proper_place(layout: Layout, root: str, relative: str) -> str | None:
    """Where a file would be a transcript, once some of the folders above it are left out."""
    parts = relative.split("/")
    for start in range(len(parts) - 2, 0, -1):
        for end in range(start + 1, len(parts)):
            shorter = "/".join(parts[:start] + parts[end:])
            if layout.kind_of(root, shorter) == "transcript":
                return shorter
    return None


def _misplaced(agent: Agent, transcript: str, target: str) -> Finding:
    (folder, name), proper = os.path.split(transcript), os.path.dirname(target)
    own = glob.glob(f"{glob.escape(name.partition('.')[0])}*", root_dir=folder)
    moves = [
        shell.move(os.path.join(folder, each), os.path.join(proper, each))
        for each in sorted(own)
        if not os.path.lexists(os.path.join(proper, each))
    ]
    return Finding(
        "misplaced-session",
        "warning",
        f"{transcript} lies too deep for {agent.title} to find it",
        shell.in_turn(shell.make_folder(proper), *moves),
    )


def strays(agent: Agent, found: Found) -> Iterator[Finding]:
    """Transcripts in the wrong folder, and copies that a sync tool parked beside one."""
    if not found.strays:
        return
    transcripts = {file.path: file for _, file in found.by_kind["transcript"]}
    stems = {os.path.splitext(path)[0]: file for path, file in transcripts.items()}
    lengths = {len(os.path.basename(stem)) for stem in stems}
    fullest: dict[File, File] = {}
    for root, relative, file in found.strays:
        folder, name = os.path.split(file.path)
        # Each sync tool marks a conflict its own way, but all keep the start of the name.
        beside = (stems.get(os.path.join(folder, name[:length])) for length in lengths)
        original = next(filter(None, beside), None)
        if not original and (proper := _proper_place(agent.layout, root.name, relative)):
            target = os.path.join(root.path, *proper.split("/"))
            if not (original := transcripts.get(target)):
                yield _misplaced(agent, file.path, target)
        if original and file.size > fullest.get(original, original).size:
            fullest[original] = file
    for transcript, copy in fullest.items():
        yield _fuller_copy(agent, transcript, copy)


def other_homes(agent: Agent) -> Iterator[Finding]:
    """The default home is one too, when a variable points elsewhere."""
    patterns = [os.path.join(*agent.default_home), *agent.likely_homes]
    names = (name for each in patterns for name in glob.glob(each, root_dir=locating.home()))
    seen = {os.path.realpath(root.path) for root in agent.roots}
    for folder in sorted({os.path.normpath(locating.home(name)) for name in names}):
        real = os.path.realpath(folder)
        if real in seen or not os.path.isdir(folder):
            continue
        seen.add(real)
        other = type(agent)(folder)
        if count := len(Found(other.layout, other.roots).by_kind["transcript"]):
            line = f"{agent.name} = [{json.dumps(folder, ensure_ascii=False)}]"
            yield Finding(
                "other-home",
                "info",
                f"{folder} holds {counted(count, 'transcript')} of {agent.title}, "
                "and no command looks there",
                f"Under [homes] in {paths.config_file()}, add: {line}",
                path=folder,
            )
