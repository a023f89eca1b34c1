"""The doctor's report, as the JSON that `--json` prints and the terminal view draws."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from sessionctl.actions import gc
from sessionctl.actions.doctor import checks, copies, usage
from sessionctl.actions.tidy import planning as tidy
from sessionctl.engine import plans
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Finding, Plan, Policy, Progress, Survey, no_progress
from sessionctl.model.errors import SettingsError
from sessionctl.model.units import iso
from sessionctl.state import audit, paths, runs
from sessionctl.system.shell import quote

_SEVERITIES = ("error", "warning", "info")


def _check_pins(workspace: Workspace) -> list[Finding]:
    try:
        _ = workspace.pins
    except SettingsError as error:
        workspace.pins = frozenset()
        fix = f"Edit {quote(paths.pins_file())}; gc does not run until then."
        return [Finding("pins-unreadable", "error", str(error), fix)]
    return []


class _Examined:
    """One home."""

    def __init__(
        self, scanned: Scanned, policy: Policy, survey: Survey, counting: usage.Counting
    ) -> None:
        self.scanned, self.survey = scanned, survey
        self.plan: Plan = plans.collecting(scanned, policy)
        self.roots = counting.roots(scanned.store.roots, survey, self.plan)
        self.sessions = [session for session in scanned.inventory.sessions if not session.orphan]
        self.exposed = copies.unprotected(scanned, policy)
        self.findings = [
            *survey.findings,
            *copies.deletions(scanned, self.exposed, survey.expiring, policy.now),
            *copies.shrunken(scanned),
        ]


def _archived_count(scanned: Scanned) -> int:
    """The sessions that are in archives alone, less those that rm put aside."""
    latest = (copies[-1] for key, copies in scanned.copies.items() if key not in scanned.in_place)
    return sum(archive.head.purpose != "trash" for archive in latest)


def _store(
    homes: Sequence[_Examined], changes: Sequence[tidy.Change], counting: usage.Counting
) -> dict[str, Any]:
    store, sessions = homes[0].scanned.store, [s for home in homes for s in home.sessions]
    return {
        "store": store.name,
        "title": store.title,
        "bytes": sum(root["bytes"] for home in homes for root in home.roots),
        "tidyBytes": tidy.total([change for change in changes if change.store == store.name]),
        "sessions": len(sessions),
        "unprotected": sum(len(family) for home in homes for family in home.exposed),
        "projects": usage.projects(sessions),
        "largestFiles": counting.largest_files(store.name),
        "database": homes[0].survey.database,
    }


def examine(
    workspace: Workspace, *, verify: bool = False, progress: Progress = no_progress
) -> dict[str, Any]:
    limits, policy, findings = workspace.limits(), workspace.policy(), _check_pins(workspace)
    tidying, history, counting = tidy.policy_of(policy), runs.history(), usage.Counting()
    scanned = workspace.scan(tidying, progress)
    changes = [
        c
        for step in tidy.plan(workspace, scanned, tidying, {}, progress)
        for c in tidy.expected(step)
    ]
    homes = [
        _Examined(each, policy, each.snapshot.survey(verify, progress), counting)
        for each in scanned
    ]
    covered = {os.path.realpath(each.store.home) for each in scanned}
    findings += [
        f
        for home in homes
        for f in home.findings
        if not f.path or os.path.realpath(f.path) not in covered
    ]
    planned = [home.plan for home in homes]
    findings += checks.holds(
        gc.holds_of(scanned, planned), [k for plan in planned for k in plan.kept]
    )
    archives = [archive for name in workspace.names for archive in workspace.vault.archives(name)]
    problems = list(dict.fromkeys(p for each in scanned for p in each.inventory.problems))
    # Of the programs that are not installed, only the first has its roots listed.
    found = {h.scanned.store.name for h in homes if any(r["exists"] for r in h.roots)}
    examined = list(dict.fromkeys(each.store.name for each in scanned))
    shown = [name for name in examined if name in found or name == workspace.names[0]]
    roots = [root for home in homes for root in home.roots if root["store"] in shown]
    stores = [
        _store([home for home in homes if home.scanned.store.name == name], changes, counting)
        for name in shown
    ]
    findings += checks.stores(workspace.failed)
    findings += copies.damaged(
        [p for name in workspace.names for p in workspace.vault.unreadable(name)]
    )
    findings += checks.unreadable(problems)
    findings += checks.low_disk(roots, {store["store"]: store["tidyBytes"] for store in stores})
    findings += checks.runs(history)
    findings += copies.archives(archives, verify, progress)
    findings = sorted(
        dict.fromkeys(findings), key=lambda finding: _SEVERITIES.index(finding.severity)
    )
    sessions = [session for home in homes for session in home.sessions]
    by_action = usage.tally(
        ((change.action, change.bytes) for change in changes), "action", "items"
    )
    return {
        "bytes": sum(root["bytes"] for root in roots),
        "bytesReclaimable": sum(root["bytesReclaimable"] for root in roots),
        "tidy": {"bytesReclaimable": tidy.total(changes), "steps": by_action},
        "roots": roots,
        "stores": stores,
        "absent": [name for name in examined if name not in found],
        "largestProjects": usage.projects(sessions)[: usage.TOP],
        "largestSessions": usage.largest(sessions),
        "kept": usage.by_reason(kept for plan in planned for kept in plan.kept),
        "archives": {
            "path": workspace.settings.archive_to.value,
            "sessions": sum(map(_archived_count, scanned)),
            "files": sum(1 for archive in archives if archive.file),
            "bytes": sum(archive.file.size for archive in archives if archive.file),
        },
        "cache": {"path": paths.cache_dir(), "bytes": usage.size_of(paths.cache_dir())},
        "unreadable": [problem.as_json() for problem in problems],
        "settings": {
            "maxAgeSeconds": asdict(limits.max_age),
            "maxTokens": asdict(limits.max_tokens),
        },
        "lastSuccessfulRun": history.last_success and iso(history.last_success),
        "auditLog": audit.path(),
        "findings": [asdict(finding) for finding in findings],
    }
