"""Files and folders, as they were at one moment."""

from msgspec import Struct

UNRECOGNISED = "unrecognised"


class Root(Struct, frozen=True):
    """A folder that a store keeps things in, and the setting or default that chose it."""

    store: str
    name: str
    path: str
    source: str


class File(Struct, frozen=True, gc=False):
    """A regular file."""

    path: str
    kind: str
    size: int
    mtime_ns: int
    ctime_ns: int = 0
    device: int = 0
    inode: int = 0
    links: int = 1
    allocated: int = 0  # bytes in the blocks that it takes

    @property
    def mtime(self) -> float:
        return self.mtime_ns / 1e9


class Folder(Struct, frozen=True):
    """A folder that may go once it is empty."""

    mtime: float
    empty: bool


class Problem(Struct, frozen=True, array_like=True, tag=True):
    """Something that could not be read or done, and why."""

    path: str
    error: str
    code: str = "damaged"

    def __str__(self) -> str:
        return f"{self.path}: {self.error}"

    def as_json(self) -> dict[str, str]:
        return {"path": self.path, "error": self.error}
