"""What must hold before the originals go."""

from collections.abc import Sequence

from sessionctl.actions import schedule
from sessionctl.actions.relocate import moves
from sessionctl.actions.relocate.comparing import Comparison, contents_of
from sessionctl.actions.relocate.moves import Move
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import relocation
from sessionctl.stores.bili.roots import NAME, config_path
from sessionctl.system.files import is_within
from sessionctl.system.processes import OpenFiles, name_of


def require_idle(listed: Sequence[Move]) -> None:
    now = relocation.current()
    relocation.require_idle(now)
    if (before := now | {move.name: move.source for move in listed}) != now:
        relocation.require_idle(before)


def require_variables(listed: Sequence[Move]) -> None:
    """With no link left behind, whatever still looks in the old place would find nothing."""
    roots, advice = moves.current(), "set the variables that relocate printed, then try again"
    for move in listed:
        if not move.is_in_use(roots):
            raise SessionctlError(
                f"no link can be made, and the {move.name} root is not {move.target}; {advice}"
            )
        if is_within(config_path(), move.source):
            raise SessionctlError(f"the proxy would still read {config_path()}; {advice}")
    if job := schedule.stranded(NAME, relocation.VARIABLES.values()):
        raise SessionctlError(
            "the daily job still works at the old place; run sessionctl schedule install again, "
            f"then this. The job is now: {job.line}"
        )


def require_still(listed: Sequence[Move], found: Sequence[Comparison]) -> None:
    """Verifying can take many minutes, and an agent may start the proxy meanwhile."""
    require_idle(listed)
    pending, open_files = moves.to_carry_out(listed), OpenFiles()
    for each in found:
        now = contents_of(each.contents.move, pending).files
        troubles = [f"{f.path} changed during the check" for f in {*now} ^ {*each.contents.files}]
        holders = [(file.path, open_files.holder(file)) for file in now]
        troubles += [
            f"{name_of(pid) or 'a process'} has {path} open"
            for path, pid in holders
            if pid is not None
        ]
        if troubles:
            raise SessionctlError(
                f"{min(troubles)}, so nothing was removed; stop what works there, then try again"
            )
