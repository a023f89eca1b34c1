"""What the plans of one command share while they are carried out."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sessionctl.model import Progress, Reason
from sessionctl.state.audit import AuditLog, audit_log
from sessionctl.system.processes import OpenFiles
from sessionctl.system.signals import deferred_stop

NOT_REACHED = Reason("interrupted", "the run was stopped before it got this far")


class Run:
    """Make one with `running`."""

    def __init__(self, audit: AuditLog, stopped: Callable[[], bool], progress: Progress) -> None:
        self.audit, self.stopped, self.progress = audit, stopped, progress
        self.open_files = OpenFiles()
        self.gone: defaultdict[str, set[str]] = defaultdict(set)  # session keys, by home


@contextmanager
def running(progress: Progress) -> Iterator[Run]:
    """The caller has held the lock since before the scan."""
    with deferred_stop() as stopped, audit_log() as audit:
        yield Run(audit, stopped, progress)
