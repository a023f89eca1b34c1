"""What is junk, by store. A name that is not here is neither counted nor touched."""

from collections.abc import Mapping, Sequence

from sessionctl.stores.agents.layout import UUID
from sessionctl.stores.junk import liveness, owners, places
from sessionctl.stores.junk.liveness import PRERELEASE, VERSION
from sessionctl.stores.junk.owners import PI_OUTPUT
from sessionctl.stores.junk.rule import Rule

_TEMP = ("TMPDIR", "TEMP", "TMP")
_CACHE = ("XDG_CACHE_HOME", "LOCALAPPDATA")
_PROJECT = r"(?P<project>.+)"
_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d[.-]\d{3}Z"
_TASK = r"tasks/[\w-]+\.output"
_PACK = r"objects/pack/tmp_pack_\w+"

RULES: Mapping[str, Sequence[Rule]] = {
    "claude": (
        Rule(
            "task-output",
            places.claude_temp,
            (f"{_PROJECT}/(?P<session>{UUID})/{_TASK}", f"{_PROJECT}/{_TASK}"),
            owners=owners.by_path,
            holds="the output of a command",
            variables=("CLAUDE_CODE_TMPDIR", *_TEMP),
        ),
        Rule(
            "mcp-log",
            places.claude_cache,
            (rf"{_PROJECT}/mcp-logs-.+/{_TIME}\.jsonl",),
            owners=owners.by_content,
            holds="the log of an MCP server",
            variables=_CACHE,
        ),
        Rule(
            "version",
            places.claude_versions,
            (VERSION,),
            in_use=liveness.claude_wants_version,
            variables=("XDG_DATA_HOME", "XDG_STATE_HOME"),
        ),
    ),
    "codex": (
        Rule(
            "staging",
            places.in_home(".tmp", "marketplaces", ".staging"),
            # Not marketplace-backup-*, which may be the only good copy.
            (r"marketplace-(?:(?:linux|macos|windows)-[A-Za-z0-9]{6}|(?:upgrade|add)-.+)",),
            folder=True,
            in_use=liveness.has_held_lock,
        ),
        Rule(
            "temp",
            places.in_home(),
            (r"tmp/arg0(?:-[a-z]+)?/codex-arg0.*", r"\.tmp/plugins-clone-.+"),
            folder=True,
            in_use=liveness.has_held_lock,
        ),
    ),
    "opencode": (Rule("temp-pack", places.in_home("snapshot"), (f".+/{_PACK}", f".+/.+/{_PACK}")),),
    "qwen": (
        Rule(
            "api-log",
            places.qwen_api_logs,
            (rf"openai-{_TIME}-[0-9a-f]{{8}}(?:-[\w.-]+)?\.json",),
            owners=owners.by_content,
            holds="an API log, with the whole conversation",
            unowned_holds="API logs of side requests, which name no session",
        ),
    ),
    "pi": (
        Rule(
            "temp-output",
            places.temp,
            (rf"{PI_OUTPUT}\.\w{{1,8}}",),
            owners=owners.by_pi_transcripts,
            holds="the full output of a tool",
            variables=_TEMP,
        ),
    ),
    "copilot": (
        Rule("process-log", places.in_home("logs"), (r"process-\d+-\d+\.log",)),
        Rule(
            "version",
            places.copilot_packages,
            (f".+/{VERSION}{PRERELEASE}",),
            folder=True,
            in_use=liveness.copilot_wants_version,
            variables=_CACHE,
        ),
    ),
}


def variables(store: str) -> tuple[str, ...]:
    """The environment that decides which of this store's junk a run sees."""
    return tuple(dict.fromkeys(name for rule in RULES.get(store, ()) for name in rule.variables))
