"""The frozen values that pass from scan to plan to report. No I/O.

Paths are absolute strings and times are Unix seconds. A scan makes one File per file on disk,
so these are msgspec structs, which cost a fraction of what dataclasses do.
"""

from sessionctl.model.disk import UNRECOGNISED, File, Folder, Problem, Root
from sessionctl.model.inventory import Finding, Hold, Inventory, LooseFile, Survey
from sessionctl.model.plan import (
    Compaction,
    Copy,
    Done,
    Item,
    Outcome,
    Plan,
    Policy,
    Purpose,
    Removal,
)
from sessionctl.model.progress import ByteCount, Progress, no_progress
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
    "DAY", "HOUR", "PRIMARY_KINDS", "ROWS", "UNRECOGNISED", "ByteCount", "Compaction", "Copy",
    "Done", "Entry", "File", "Finding", "Folder", "Hold", "Inventory", "Item", "Kept", "LooseFile",
    "Outcome", "Plan", "Policy", "Problem", "Progress", "Purpose", "Reason", "RelatedFiles",
    "Removal", "Retention", "Root", "Session", "Survey", "no_progress",
]  # fmt: skip
