"""A model of what a user is owed, and the events that put it at risk.

The model looks at the disk and into archives with none of the product's code.
"""

import os
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path

from sessionctl.demo.builder import ProxyHome
from tests.support.agent_databases import OPENCODE, opencode, rows
from tests.support.agents import Agents, grow, uid
from tests.support.archives import archives, configure, inflated, members
from tests.support.surroundings import Drive, days_pass

PROXY = "billion-context"
AGES = (0, 2, 5, 40, 400)


@dataclass(eq=False)
class Owed:
    """One session. It is owed to the user until they remove it, or for good if `precious`."""

    id: str
    store: str
    words: str  # said in this session alone
    files: dict[Path, bytes]  # the transcript or record first; none for rows
    needs: list["Owed"] = field(default_factory=list)
    lost_by_its_agent: list[tuple[Path, bytes]] = field(default_factory=list)
    precious: bool = True  # gc may take a proxy session that was never compressed
    pinned_in_place: bool = False
    removed_for: int | None = None  # days

    @property
    def main(self):
        return next(iter(self.files))


def content_of(path):
    compressed = path.with_name(f"{path.name}.zst")
    return path.read_bytes() if path.exists() else compressed.exists() and inflated(compressed)


@cache
def contents_of(archive):
    return [
        inflated(data) if name.endswith(".zst") else data for name, data in members(archive).items()
    ]


class Life:
    def __init__(self, ctl, home, monkeypatch, chance):
        self.ctl, self.home, self.patch, self.chance = ctl, home, monkeypatch, chance
        self.proxy, self.drive = ProxyHome(home), Drive(monkeypatch, home / "drive")
        self.sessions, self.numbers, self.diary, self.variables = [], count(1), [], {}
        self.work = home / "work" / ".claude"
        to = f"[archive]\nto = '{home / 'drive' / 'nightly'}'" if chance.random() < 0.4 else ""
        backup = chance.choice(["at-risk", "all"])
        configure(
            f"{to}\n[tidy]\nbackup = '{backup}'\n[homes]\nclaude = ['{self.work}', '~/.claude']"
        )
        for folder in ("nightly", "by-hand"):
            (home / "drive" / folder).mkdir()
        self.events = {
            self.start: 5, self.derive: 3, self.carry_on: 4, self.begin_afresh: 1, self.gc: 2,
            self.archive: 4, self.restore: 4, self.compress: 1, self.night: 3, self.pin: 1,
            self.unpin: 1, self.rm: 2, self.wait: 2, self.replug: 2, self.change_variables: 2,
        }  # fmt: skip
        for _ in range(5):
            self.start()

    def step(self):
        (event,) = self.chance.choices(list(self.events), self.events.values())
        event()

    def note(self, *words):
        self.diary.append(" ".join(map(str, words)))

    def run(self, *arguments, status=None):
        done = self.ctl(*arguments, "--json", status=None)
        self.note(*arguments, "->", done.status, done.err.strip()[:200])
        self.require(status in (None, done.status), "that status is wrong")
        return done

    def require(self, condition, message):
        assert condition, "\n".join([*self.diary, message])

    def pick(self, condition=bool):
        """As a list of one, or of none."""
        fitting = list(filter(condition, self.sessions))
        return self.chance.sample(fitting, min(1, len(fitting)))

    def maybe(self, *flags):
        return flags if self.chance.random() < 0.3 else ()

    def is_in_place(self, session):
        if session.files:
            return bool(content_of(session.main))
        return any(row[:2] == ("session", session.id) for row in rows(self.home / OPENCODE))

    # What the agents do.

    def start(self, store=None, **more):
        stores = [PROXY, PROXY, "claude", "claude", "codex", "codex", "gemini", "pi", "opencode"]
        store, age = store or self.chance.choice(stores), self.chance.choice(AGES)
        number = next(self.numbers)
        name, words, precious = uid(number), f"words{number}said", True
        if store == PROXY:
            precious = bool(more) or self.chance.random() < 0.5
            summary = words if precious else None
            paths = [self.proxy.session(name, age, texts=[words], summary=summary, **more)]
            paths += [self.proxy.companion(name, {"m00003": words}, age)]
        elif store == "opencode":
            paths = opencode(self.home, name, age, words) and []
        else:
            at_work = store == "claude" and self.chance.random() < 0.4
            agents = Agents(self.work.parent if at_work else self.home)
            paths = [getattr(agents, store)(name, age, words, **more)]
            if store == "claude":
                paths += [agents.file(f".claude/file-history/{name}/h@v1", words.encode(), age)]
        files = {path: path.read_bytes() for path in paths}
        self.sessions.append(Owed(name, store, words, files, precious=precious))
        self.note("start", store, name, f"{age} days ago", more)
        return self.sessions[-1]

    def derive(self):
        for base in self.pick(lambda s: s.store in (PROXY, "codex") and self.is_in_place(s)):
            if base.store == PROXY:
                self.start(PROXY, metadata={"derivedFromSessionId": base.id}).needs.append(base)
            elif self.maybe("a sub-agent"):
                base.needs.append(self.start("codex", parent_thread_id=base.id))
            else:
                self.start("codex", history_base={"thread_id": base.id}).needs.append(base)

    def carry_on(self):
        for session in self.pick(lambda s: s.files and s.store != PROXY and s.main.exists()):
            grow(session.main, f"turn {next(self.numbers)}")
            session.files[session.main] = session.main.read_bytes()
            self.note("carry on", session.id)

    def begin_afresh(self):
        """An agent that finds its transcript gone writes a new one, with only the latest turn."""
        for session in self.pick(lambda s: s.store == "pi" and s.removed_for is None):
            if not session.main.exists():
                session.lost_by_its_agent.append((session.main, session.files[session.main]))
                path = Agents(self.home).pi(session.id, 0, f"afresh {next(self.numbers)}")
                session.files[path] = path.read_bytes()
                self.note("begin afresh", session.id)

    # What the user does.

    def gc(self):
        self.run("gc", *self.maybe("--store", "all", "--logs"))

    def selection(self):
        by_rule = self.maybe("--store", "all", "--older-than", "3d", "--yes")
        return by_rule or [session.id for session in self.pick()]

    def archive(self):
        to = self.maybe("--to", self.home / "drive" / "by-hand")
        self.run("archive", *self.selection(), *to, *self.maybe("--copy"))

    def compress(self):
        self.run("compress", "--yes")

    def restore(self):
        for session in self.pick(lambda s: not self.is_in_place(s)):
            self.run("restore", session.id, *self.maybe("--drop"))
        for session in filter(self.is_in_place, self.sessions):
            if session.removed_for is not None:
                self.take_as_found(session)

    def take_as_found(self, session):
        """What was removed is owed again once it is back, though perhaps from an older copy."""
        if session.removed_for >= 30:
            session.files = {path: content_of(path) for path in session.files if content_of(path)}
            session.lost_by_its_agent = []
            session.needs = [needed for needed in session.needs if self.is_in_place(needed)]
        session.removed_for = None

    def night(self):
        """After a tidy that went well, Claude Code may delete what it likes."""
        if self.run("tidy", "--yes").status == 0:
            for session in self.pick(lambda s: s.store == "claude" and not s.pinned_in_place):
                for path in session.files:
                    path.unlink(missing_ok=True)
                self.note("Claude Code sweeps", session.id)

    def pin(self):
        for session in self.pick(self.is_in_place):
            session.pinned_in_place |= self.run("pin", session.id).status == 0

    def unpin(self):
        for session in self.pick(lambda s: s.pinned_in_place):
            session.pinned_in_place = self.run("unpin", session.id).status != 0

    def rm(self):
        for session in self.pick():
            purge = self.maybe("--purge", "--yes")
            done = self.run("rm", session.id, *purge, *self.maybe("--now"))
            removed = {each["session"] for each in done.json.get("removed", ())}
            for each in self.sessions:
                if each.id in removed or (purge and done.json.get("failed") and each is session):
                    each.removed_for = 30 if purge else 0
            if purge and done.status == 0 and not session.lost_by_its_agent:
                left = [a for a in archives(self.home) if session.words.encode() in inflated(a)]
                self.require(not left, f"--purge left {left}")

    # What happens to the machine.

    def wait(self):
        days = self.chance.choice([1, 4, 20, 31])
        days_pass(self.patch, days)
        for session in self.sessions:
            if session.removed_for is not None:
                session.removed_for += days
        self.note(days, "days pass")

    def replug(self):
        self.run("list")  # a drive that no run ever saw cannot be told from a folder
        (self.drive.unplug if self.drive.plugged else self.drive.plug)()
        self.note("the drive is", "plugged" if self.drive.plugged else "unplugged")

    def change_variables(self, chosen=None):
        other, sessions = self.home / "other", {"BILI_SESSIONS_DIR": self.proxy.sessions}
        choices = [
            {},
            {"XDG_DATA_HOME": other / "data"},
            {"XDG_DATA_HOME": other / "data", **sessions},
            {f"XDG_{kind}_HOME": other / kind for kind in ("CONFIG", "STATE", "CACHE")},
            {"CLAUDE_CONFIG_DIR": self.work},
            {"CODEX_HOME": other / "codex"},
        ]
        for name in self.variables:
            self.patch.delenv(name)
        self.variables = self.chance.choice(choices) if chosen is None else chosen
        for name, value in self.variables.items():
            self.patch.setenv(name, os.fspath(value))
        self.note("the variables are", self.variables)

    # The promise.

    def owed(self):
        found = [s for s in self.sessions if s.precious and s.removed_for is None]
        for session in found:
            found += [needed for needed in session.needs if needed not in found]
        return found

    def check_nothing_is_lost(self):
        packed = [data for archive in archives(self.home) for data in contents_of(archive)]
        undoable = [s for s in self.sessions if s.removed_for in range(30)]
        for session in (*self.owed(), *undoable):
            for path, data in (*session.files.items(), *session.lost_by_its_agent):
                copies = (content_of(path) or b"", *packed)
                self.require(any(copy.startswith(data) for copy in copies), f"{path} is lost")
            if not session.files and not self.is_in_place(session):
                words = session.words.encode()
                self.require(any(words in copy for copy in packed), f"{session.id} is lost")
        for session in (s for s in self.sessions if s.pinned_in_place):
            self.require(self.is_in_place(session), f"{session.id} went, though pinned")

    def check_everything_comes_back(self):
        if not self.drive.plugged:
            self.drive.plug()
        self.change_variables({})
        for session in self.owed():
            if not self.is_in_place(session):
                self.run("restore", session.id, status=None if session.lost_by_its_agent else 0)
            self.require(self.is_in_place(session), f"{session.id} did not come back")
            for path, data in () if session.lost_by_its_agent else session.files.items():
                self.require(content_of(path) == data, f"{path} came back with other bytes")
            if not session.lost_by_its_agent:
                said = self.ctl("export", session.id).out
                self.require(session.words in said, f"{session.id} cannot be read")
