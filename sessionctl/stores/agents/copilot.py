"""GitHub Copilot CLI. A session is a folder, with a second copy in a database for searching."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

import yaml
from msgspec import Struct
from msgspec.structs import replace

from sessionctl.model import Policy, Progress, Reason
from sessionctl.model.errors import DamagedError
from sessionctl.stores import junk
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.agents.with_rows import RowsSnapshot, RowsStore
from sessionctl.stores.rows.layout import Database, Layout, Table
from sessionctl.system.jsontext import dig, headline, text_or_none
from sessionctl.system.locks import is_locked
from sessionctl.system.processes import is_running

_DATABASE = "session-store.db"
_WORKSPACE = "workspace.yaml"
_FOLDER = rf"session-state/{ID}"
_LARGEST_WORKSPACE = 1 << 20
_NUMBERED = {
    "turns": "turn_index user_message assistant_response timestamp",
    "checkpoints": """checkpoint_number title overview history work_done technical_details
        important_files next_steps created_at""",
    "session_files": "file_path tool_name turn_index first_seen_at",
    "session_refs": "ref_type ref_value turn_index created_at",
    "forge_trajectory_events": """tool_call_id turn_index event_type command output exit_code
        event_key event_value created_at""",
    "assistant_usage_events": """turn_index agent_id parent_tool_call_id model copilot_usage_model
        input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens
        total_nano_aiu request_multiplier duration_ms time_to_first_token_ms output_ttft_ms
        inter_token_latency_ms initiator api_endpoint reasoning_effort finish_reason
        content_filter_triggered token_details_json created_at""",
}
_LAYOUT = Layout(
    (
        Table("sessions", "id", "cwd repository host_type branch summary created_at updated_at"),
        *(Table(name, "session_id", columns, serial="id") for name, columns in _NUMBERED.items()),
        Table("search_index", "session_id", "content source_type source_id"),
    ),
    foreign_keys=" ".join(f"{name}.session_id" for name in _NUMBERED),
)


class Workspace(Struct, frozen=True, array_like=True, tag=True, gc=False):
    name: str | None
    cwd: str | None


def _read_workspace(path: str) -> Workspace:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        try:
            found = yaml.load(file.read(_LARGEST_WORKSPACE), yaml.BaseLoader)  # only strings
        except (yaml.YAMLError, RecursionError):
            raise DamagedError("not valid YAML") from None
    return Workspace(headline(dig(found, "name")), text_or_none(dig(found, "cwd")))


def _user_of(folder: str) -> str | None:
    """A marker outlives a killed process, so the lock on it counts, where there is one."""
    names = os.listdir(folder)
    for marker in filter(
        None, map(re.compile(r"inuse\.([0-9]{1,9})\.(hold|lock)").fullmatch, names)
    ):
        pid, path = marker[1], os.path.join(folder, marker[0])
        if marker[2] == "hold":
            if is_locked(path):
                return pid
        elif f"inuse.{pid}.hold" not in names and is_running(int(pid), os.stat(path).st_mtime):
            return pid
    return None


class CopilotSnapshot(RowsSnapshot):
    def __init__(self, store: RowsStore, policy: Policy | None, progress: Progress) -> None:
        super().__init__(store, policy, progress)
        listed = [
            (session_id, file)
            for session_id, file in self.found.by_kind["sidecar"]
            if file.path.endswith(f"{session_id}{os.sep}{_WORKSPACE}")
        ]
        read = self.cache.read("workspaces", [f for _, f in listed], _read_workspace, Workspace)
        workspaces = {session_id: each for (session_id, _), each in zip(listed, read, strict=True)}
        sessions = [
            replace(s, title=found.name or s.title, project=found.cwd or s.project)
            if isinstance(found := workspaces.get(s.id), Workspace)
            else s
            for s in self.inventory.sessions
        ]
        self.inventory = replace(self.inventory, sessions=sessions)


class CopilotStore(RowsStore):
    name = "copilot"
    title = "Copilot CLI"
    variables = ("COPILOT_HOME", *junk.variables("copilot"))
    default_home = (".copilot",)
    likely_homes = (".copilot?*", ".config/.copilot")
    resume = ("copilot", "--resume")
    scanned = linkable = "session-state"
    rules = (
        Rule("transcript", _FOLDER, r"events\.jsonl"),
        Rule("file-history", rf"{_FOLDER}/(?:files|research|rewind-file-snapshots/.+){BELOW}"),
        Rule("sidecar", rf"{_FOLDER}{BELOW}"),
        Rule("database", "", r"session-store\.db(?:-wal|-shm)?"),
        Rule("prompt-history", "", r"command-history-state\.json"),
        Rule("settings", "", r"(?:config|settings|mcp-config)\.json"),
        Rule("extensions", rf"(?:installed-plugins|skills|agents){BELOW}"),
    )
    text_survives_in: ClassVar = {"command-history-state.json": "prompt history"}

    def scan(self, policy: Policy | None, progress: Progress) -> CopilotSnapshot:
        return CopilotSnapshot(self, policy, progress)

    def databases(self) -> Sequence[Database]:
        path = os.path.join(self.home, _DATABASE)
        return [Database(path, _LAYOUT, _DATABASE)] if os.path.isfile(path) else []

    def live(self) -> Mapping[str, Live]:
        top, found = os.path.join(self.home, "session-state"), {}
        for name in filter(
            re.compile(UUID).fullmatch, os.listdir(top) if os.path.isdir(top) else ()
        ):
            with suppress(OSError):  # the scan keeps a session whose folder cannot be read
                if pid := _user_of(os.path.join(top, name)):
                    found[name] = Live(Reason("live", f"process {pid} is running it"))
        return found

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        if old == new or relative.split("/")[2:] != [_WORKSPACE]:
            return chunks
        line = f"cwd: {json.dumps(new, ensure_ascii=False)}".encode(errors="replace")
        value = rb"(?m)^cwd:[^\r\n]*(?:\r?\n[ \t][^\r\n]*)*"  # a long one is folded
        return iter([re.sub(value, lambda _: line, b"".join(chunks), count=1)])
