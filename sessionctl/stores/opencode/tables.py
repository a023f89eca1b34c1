"""Which of OpenCode's rows are a session's. Its tables of credentials are never read."""

from sessionctl.model import Reason
from sessionctl.stores.rows.layout import Layout, Shared, Table

_SESSION = """
    project_id workspace_id parent_id slug directory path title version share_url
    summary_additions summary_deletions summary_files summary_diffs metadata cost tokens_input
    tokens_output tokens_reasoning tokens_cache_read tokens_cache_write revert permission agent
    model time_created time_compacting time_archived"""
_CONTENT = "id time_created time_updated data"
_SHARED = Reason("shared", "its share has a secret, which is never copied; unshare it first")

LAYOUT = Layout(
    (
        Table("session", "id", _SESSION, relied_on="time_updated", required=True),
        Table("message", "session_id", _CONTENT),
        Table("part", "session_id", f"{_CONTENT} message_id"),
        Table("todo", "session_id", "content status priority position time_created time_updated"),
        Table("session_message", "session_id", f"{_CONTENT} type seq"),
        Table(
            "session_input",
            "session_id",
            "id prompt delivery admitted_seq promoted_seq time_created",
        ),
        Table("session_context_epoch", "session_id", "baseline snapshot baseline_seq"),
        Table("event_sequence", "aggregate_id", "seq owner_id"),
        Table("event", "aggregate_id", "id seq type data"),
    ),
    # A session cannot be put back without its project. A start-up command may hold a secret.
    Shared(
        "project",
        "id",
        "session.project_id",
        packed_as={"time_updated": "time_created", "commands": "NULL"},
    ),
    keeping={"session_share": _SHARED},
    session_columns="session_id aggregate_id",
    foreign_keys="""
        message.session_id part.message_id todo.session_id session_message.session_id
        session_input.session_id session_context_epoch.session_id session_share.session_id
        event.aggregate_id""",
)
