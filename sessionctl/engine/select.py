"""From what the user asked for to one archive plan a store."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from sessionctl.engine import sessions
from sessionctl.engine.packing import ArchivePlan, Circumstances, plan
from sessionctl.model import Inventory, Policy, Progress, Session
from sessionctl.model.errors import SessionctlError
from sessionctl.state import pins
from sessionctl.stores.protocol import Snapshot, Store
from sessionctl.system.processes import open_files


class Selected(Struct, frozen=True):
    store: Store
    inventory: Inventory
    plan: ArchivePlan
    snapshot: Snapshot

    @property
    def sessions(self) -> list[Session]:
        return [session for family in self.plan.families for session in family]


def select(
    stores: Sequence[Store],
    names: Sequence[str],
    rule: Callable[[Session], bool],
    policy: Policy,
    copy: bool,
    progress: Progress,
) -> list[Selected]:
    """The named sessions or, with no names, those that the rule picks."""
    pinned = pins.load()
    scanned = [(store, store.scan(policy, progress)) for store in stores]
    if names:
        known = [
            k for store, found in scanned for k in sessions.in_store(store, found.inventory)[0]
        ]
        wanted = [sessions.resolve(name, known).session for name in names]
    else:
        wanted = [
            s for _, found in scanned for s in found.inventory.sessions if not s.orphan and rule(s)
        ]
    if packed := next((session for session in wanted if session.archive), None):
        raise SessionctlError(f"session {packed.id} is already archived, in {packed.archive}")
    opened = open_files() if wanted else {}
    selected = []
    for store, snapshot in scanned:
        inventory = snapshot.inventory
        at = Circumstances(policy.now, pins.ids_in(pinned, store.name), opened, copy)
        own = [session for session in wanted if session.store == store.name]
        selected.append(
            Selected(store, inventory, plan(inventory, own, at, lambda s: s.unarchivable), snapshot)
        )
    return selected
