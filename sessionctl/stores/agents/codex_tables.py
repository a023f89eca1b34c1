"""Codex's databases. Tables have moved between them, so one layout serves all."""

import os
import re
from collections.abc import Iterator

from sessionctl.stores.rows.layout import Database, Layout, Table

_THREADS = """
    rollout_path created_at updated_at source model_provider cwd title sandbox_policy
    approval_mode tokens_used has_user_event archived archived_at git_sha git_branch
    git_origin_url cli_version first_user_message agent_nickname agent_role memory_mode model
    reasoning_effort agent_path created_at_ms updated_at_ms thread_source preview recency_at
    recency_at_ms history_mode name is_pinned thread_section_id section_position
    section_entered_at_ms project_id originator daybreak_enabled creator_user_id
    creator_account_id attached_thread_parent_id"""
_TURNS = """
    turn_id rollout_ordinal status error_json started_at completed_at duration_ms
    first_user_item_id final_agent_item_id rollout_byte_offset rollout_end_ordinal
    rollout_end_byte_offset root_turn_id client_turn_id"""
_ITEMS = """
    turn_id item_id rollout_ordinal created_at_ms item_json item_type updated_at_ordinal
    started_at_ms completed_at_ms"""
_GOALS = """
    goal_id objective status token_budget tokens_used time_used_seconds created_at_ms
    updated_at_ms"""
_MEMORIES = """
    source_updated_at raw_memory rollout_summary rollout_slug generated_at usage_count
    last_usage selected_for_phase2 selected_for_phase2_source_updated_at"""
_JOBS = """
    kind status worker_id ownership_token started_at finished_at lease_until retry_at
    retry_remaining last_error input_watermark last_success_watermark"""


def _by_thread(name: str, columns: str) -> Table:
    return Table(name, "thread_id", columns)


_LAYOUT = Layout(
    (
        Table("threads", "id", _THREADS, volatile="rollout_path"),
        _by_thread(
            "thread_dynamic_tools", "position name description input_schema defer_loading namespace"
        ),
        _by_thread("thread_attachments", "id attachment_type identity_key payload created_at"),
        _by_thread("guardian_review_feedback", "id record"),
        _by_thread("thread_read_receipts", "first_unread_turn revision last_published_turn"),
        Table("thread_spawn_edges", "child_thread_id", "parent_thread_id status"),
        Table("session_model_ids", "session_id", "kind external_key ordinal initial_state"),
        # In the history and in `turns`, the id is a rollout's.
        _by_thread(
            "thread_history_projection_state", "next_rollout_byte_offset next_rollout_ordinal"
        ),
        _by_thread("thread_turns", _TURNS),
        _by_thread("thread_items", _ITEMS),
        _by_thread("thread_realtime_items", _ITEMS),
        Table("turns", "rollout", "turn_id position final_agent_ordinal", serial="id"),
        Table("facts", "turn", "ordinal fact_index item_id payload", parent="turns"),
        _by_thread("thread_goals", _GOALS),
        _by_thread("thread_goal_continuation_deferrals", ""),
        # Before its items, whose triggers write to it as they come and go.
        Table("queued_thread_revisions", "thread_id", "", serial="revision"),
        _by_thread("queued_items", "id payload_json queue_order created_at_ms updated_at_ms"),
        _by_thread("stage1_outputs", _MEMORIES),
        Table("jobs", "job_key", _JOBS),
    ),
    others="logs",
    session_columns="thread_id session_id rollout rollout_id parent_thread_id child_thread_id",
    foreign_keys="""
        threads.thread_section_id threads.project_id thread_dynamic_tools.thread_id
        thread_attachments.thread_id guardian_review_feedback.thread_id facts.turn
        thread_goals.thread_id thread_goal_continuation_deferrals.thread_id
        stage1_outputs.thread_id""",
    triggers="""
        threads_created_at_ms_after_insert threads_updated_at_ms_after_insert
        threads_created_at_ms_after_update threads_updated_at_ms_after_update
        threads_recency_at_after_insert thread_realtime_items_projection_cleanup
        queued_items_revision_after_insert queued_items_revision_after_update
        queued_items_revision_after_delete""",
)
_FAMILIES = dict.fromkeys(
    ("state", "thread_history", "turn_metadata", "goals", "queue", "memories"), _LAYOUT
) | {"logs": Layout(())}


def databases_in(folder: str) -> Iterator[Database]:
    """The newest version of each, the state first. Raises OSError."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    for family, layout in _FAMILIES.items():
        if versions := [name for name in names if re.fullmatch(rf"{family}_\d+\.sqlite", name)]:
            name = max(versions, key=lambda name: (len(name), name))
            yield Database(os.path.join(folder, name), layout, name)
