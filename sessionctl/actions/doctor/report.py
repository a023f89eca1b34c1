"""The doctor's report, as the JSON that `--json` prints and the terminal view draws."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec

from sessionctl.actions.doctor import checks, usage
from sessionctl.actions.gc import prepare
from sessionctl.model import Finding, Policy, Problem, Progress
from sessionctl.model.errors import SettingsError
from sessionctl.model.units import iso
from sessionctl.state import audit, paths, pins
from sessionctl.state import runs as memory
from sessionctl.state.settings import Settings
from sessionctl.stores.protocol import Store
from sessionctl.system.shell import quote
from sessionctl.vault import catalog

_SEVERITIES = ("error", "warning", "info")


def _pins(findings: list[Finding]) -> frozenset[pins.Pin]:
    try:
        return pins.load()
    except SettingsError as error:
        fix = f"Edit {quote(paths.pins_file())}; gc does not run until then."
        findings.append(Finding("pins-unreadable", "error", str(error), fix))
        return frozenset()


def examine(
    stores: Sequence[Store], settings: Settings, policy: Policy, verify: bool, progress: Progress
) -> dict[str, Any]:
    findings: list[Finding] = []
    pinned, history = _pins(findings), memory.history()
    problems: list[Problem] = []
    roots, summaries, plans, sessions, archives = [], [], [], [], []
    seen: set[tuple[int, int]] = set()
    for store in stores:
        prepared = prepare(store, policy, pinned, progress)
        survey = prepared.snapshot.survey(verify, progress)
        packed, damaged = catalog.archives(store.name)
        roots += usage.roots(prepared, survey, seen)
        summaries.append(usage.store(prepared, survey))
        plans.append(prepared.plan)
        sessions += [session for session in prepared.inventory.sessions if not session.orphan]
        problems += prepared.inventory.problems
        archives += packed
        findings += [
            *survey.findings,
            *checks.holds(prepared.plan),
            *checks.damaged_archives(damaged),
        ]
    findings += checks.unreadable(problems)
    findings += checks.low_disk(roots)
    findings += checks.runs(history)
    findings += checks.archives(archives, verify, progress)
    findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    present = [archive.path for archive in archives if os.path.exists(archive.path)]
    return {
        "bytes": sum(root["bytes"] for root in roots),
        "bytesReclaimable": sum(root["bytesReclaimable"] for root in roots),
        "roots": roots,
        "stores": summaries,
        "largestSessions": usage.largest(sessions),
        "kept": usage.by_reason(kept for plan in plans for kept in plan.kept),
        "archives": {"files": len(present), "bytes": sum(map(os.path.getsize, present))},
        "unreadable": [p.as_json() for p in dict.fromkeys(problems)],
        "settings": {
            "maxAgeSeconds": msgspec.structs.asdict(settings.max_age),
            "maxTokens": msgspec.structs.asdict(settings.max_tokens),
        },
        "lastSuccessfulRun": history.last_success and iso(history.last_success),
        "auditLog": audit.path(),
        "findings": [msgspec.structs.asdict(finding) for finding in findings],
    }
