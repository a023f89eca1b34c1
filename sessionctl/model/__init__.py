"""The frozen values that pass from scan to plan to report. No I/O.

Paths are absolute strings and times are Unix seconds. A scan makes one File per file on disk,
so these are msgspec structs, which cost a fraction of what dataclasses do.
"""

from sessionctl.model.disk import UNRECOGNISED, File, Folder, Problem, Root
from sessionctl.model.inventory import Finding, Hold, Inventory, LooseFile, Survey
from sessionctl.model.plan import Compaction, Item, Outcome, Plan, Policy, Step
from sessionctl.model.progress import Progress, no_progress
from sessionctl.model.session import (
    PRIMARY_KINDS,
    ROWS,
    Entry,
    Kept,
    Reason,
    RelatedFiles,
    Retention,
    Session,
)
from sessionctl.model.units import DAY, HOUR

__all__ = [
    "DAY", "HOUR", "PRIMARY_KINDS", "ROWS", "UNRECOGNISED", "Compaction", "Entry", "File",
    "Finding", "Folder", "Hold", "Inventory", "Item", "Kept", "LooseFile", "Outcome", "Plan",
    "Policy", "Problem", "Progress", "Reason", "RelatedFiles", "Retention", "Root", "Session",
    "Step", "Survey", "no_progress",
]  # fmt: skip
