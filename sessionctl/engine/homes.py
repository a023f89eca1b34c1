"""Several homes of one agent can see the same files: a linked folder, or the temp folder."""

from collections.abc import Sequence

from msgspec.structs import replace

from sessionctl.model import Inventory, Reason, Session


def _identity(session: Session) -> object:
    last = session.files[-1] if session.files else None
    return (last.device, last.inode) if last and last.inode and last.links == 1 else id(session)


def apart(inventories: Sequence[Inventory]) -> list[Inventory]:
    """Each file under the first home that has it, and in use if any home says so."""
    in_use: dict[object, Reason] = {
        _identity(session): session.in_use
        for inventory in inventories
        for session in inventory.sessions
        if session.in_use
    }
    seen: set[object] = {path for inventory in inventories for path in inventory.spared}
    found = []
    for inventory in inventories:
        sessions = [
            replace(session, in_use=in_use.get(_identity(session)))
            for session in inventory.sessions
            if _identity(session) not in seen
        ]
        loose_files = [loose for loose in inventory.loose_files if loose.file.path not in seen]
        seen.update(map(_identity, sessions), (loose.file.path for loose in loose_files))
        found.append(replace(inventory, sessions=sessions, loose_files=loose_files))
    return found
