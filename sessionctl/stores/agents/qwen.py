"""Qwen Code."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from dotenv.parser import parse_stream

from sessionctl.model import DAY, HOUR, UNRECOGNISED, Retention, Root, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents import markers, moving, settings
from sessionctl.stores.agents.agent import PinsAndTitles
from sessionctl.stores.agents.base import AgentStore
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.locating import first_root, home
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig, number_or_none, text_or_none

_CHATS = r"projects/[^/]+(?:/chats)?(?:/archive)?"
_ROOT_VARIABLES = ("QWEN_HOME", "QWEN_RUNTIME_DIR")


def _set_in(folder: str) -> dict[str, tuple[str, str]]:
    """(source, value) of each root's variable in the folder's `.env`, which also holds keys."""
    path, text = os.path.join(folder, ".env"), ""
    if os.path.isfile(path):
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    if not any(name in text for name in _ROOT_VARIABLES):
        return {}
    return {
        line.key: (f"{line.key} in {path}", line.value)
        for line in parse_stream(io.StringIO(text))
        if line.key in _ROOT_VARIABLES and line.value
    }


def _project_folder(project: str) -> str:
    return moving.dashed(os.path.normcase(project))


class QwenStore(AgentStore):
    name = "qwen"
    title = "Qwen Code"
    variables = ("QWEN_HOME", "QWEN_RUNTIME_DIR", *settings.variables("QWEN_CODE"))
    archived_folder = "archive"
    default_home = (".qwen",)
    likely_homes = (".qwen*",)
    resume = ("qwen", "--resume")
    scanned = "projects|file-history|todos|tmp|debug"
    linkable = r"projects(?:/[^/]+(?:/chats)?)?|file-history"
    rules = (
        Rule("transcript", _CHATS, rf"{ID}\.jsonl"),
        Rule("title", _CHATS, rf"{ID}\.title\.json"),
        Rule(UNRECOGNISED, _CHATS, r".*conflict.*"),
        Rule("sidecar", _CHATS, rf"{ID}\..+"),
        Rule("pins", r"projects/[^/]+", r"session-organization\.v1\.json"),
        Rule("subagent", rf"projects/[^/]+/subagents/{ID}{BELOW}"),
        Rule("file-history", rf"file-history/{ID}{BELOW}"),
        Rule("sidecar", "todos", rf"{ID}\.json"),
        Rule("spill", r"tmp/[0-9a-f]{64}", r"[\w-]+\.output"),
        Rule("spill", r"tmp/[0-9a-f]{64}/tool-results"),
        Rule("debug-log", "debug", rf"{ID}\.txt"),
        Rule("prompt-history", r"tmp/[0-9a-f]{64}", r"logs\.json"),
        Rule("memory", rf"(?:projects/[^/]+/memory|memories){BELOW}"),
        Rule(
            "settings", "", r"settings\.json|.*\.md|oauth_creds\.json|mcp-oauth-tokens\.json|\.env"
        ),
        Rule("extensions", rf"(?:skills|extensions|extension-store){BELOW}"),
    )
    naming = Naming(
        (b".output", b"tool-results", b"debug"),
        rf"[0-9a-f]{{64}}/(?:tool-results/[\w@-]+|[\w-]+\.output)|debug/{UUID}",
    )

    def locate(self) -> Sequence[Root]:
        default = home(*self.default_home)
        chosen = {name: (name, value) for name, value in self.environment.items() if value}
        if self.given_home:
            chosen["QWEN_HOME"] = "homes", self.given_home
        if "QWEN_HOME" not in chosen:
            chosen = _set_in(home()) | _set_in(default) | chosen
        source, path = chosen.get("QWEN_HOME", ("default", default))
        main = first_root(self.name, "home", (source, os.path.expanduser(path)))
        source, path = (_set_in(main.path) | chosen).get("QWEN_RUNTIME_DIR", ("", ""))
        configured = dig(settings.read(main.path, "settings.json"), "advanced", "runtimeOutputDir")
        configured = os.path.expanduser(text_or_none(configured) or "")
        runtime = first_root(
            self.name,
            "runtime",
            (source, os.path.expanduser(path)),
            # A relative setting names a folder in each project, which we cannot list.
            ("advanced.runtimeOutputDir", configured if os.path.isabs(configured) else None),
            (main.source, main.path),
        )
        return (main,) if runtime.path == main.path else (main, runtime)

    def live(self) -> Mapping[str, markers.Live]:
        locks = os.path.join(self.roots[-1].path, "tmp", "session-writer-locks")
        running = markers.live_sessions(os.path.join(self.home, "sessions"))
        return markers.live_sessions(locks, ".lock") | running

    def marks(self, found: Found) -> PinsAndTitles:
        marks = PinsAndTitles()
        for _, file in found.by_kind["pins"]:
            try:
                listed = jsontext.read_object(file.path).get("sessions", {})
                marks.pinned.update(key for key, value in listed.items() if dig(value, "pinnedAt"))
            except (DamagedError, AttributeError) as error:
                raise DamagedError(f"{file.path}: {error}") from None
        return marks

    def survivors(self, session: Session) -> Mapping[str, str]:
        project = os.fsencode(os.path.normcase(session.project or ""))
        folder = hashlib.sha256(project).hexdigest() if project else "*"
        return {f"tmp/{folder}/logs.json": "prompt history", "memories/*": "memory"}

    def sweep(self, kind: str, project: str | None) -> Retention | None:
        if kind == "spill":
            return Retention(self.title, DAY)
        if kind not in ("file-history", "subagent"):
            return None
        defaults, overrides = settings.machine_layers("QWEN_CODE", "qwen-code", "QwenCode")
        own = settings.of_project(project, ".qwen", "settings.json")
        general = settings.merged([defaults, self.user_settings, own, overrides], "general")
        days = number_or_none(general.get("cleanupPeriodDays"))
        return Retention(self.title, max((30 if days is None else days) * DAY, HOUR))

    def moved_path(self, root: str, relative: str, old: str, new: str) -> str:
        """Spills stay in the old project's folder under tmp/, where the transcript names them."""
        return (
            relative if old == new else moving.in_folder(relative, "projects", _project_folder(new))
        )

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        names_project = kind == "transcript" or relative.endswith((".cwd.json", ".runtime.json"))
        if old == new or not names_project:
            return chunks
        return moving.with_project(chunks, "(?:cwd|work_dir)", old, new)

    def register_project(self, project: str) -> None:
        """The folder's name is all that it takes."""
