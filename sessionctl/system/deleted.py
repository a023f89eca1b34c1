"""Space that no folder shows."""

from msgspec import Struct


class DeletedFile(Struct, frozen=True):
    """A file that was unlinked while open. Its space comes back when its holders close it."""

    path: str  # where it was
    size: int
    allocated: int
    pids: list[int]
