"""The first member of every archive: which session it holds, and each file's place and hash."""

import json
import os
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from sessionctl.model import File, Session
from sessionctl.model.errors import DamagedError

NAME = "manifest.json"
FORMAT: Literal["sessionctl-archive"] = "sessionctl-archive"
VERSION = 1
MAX_BYTES = 64 << 20

_Mode = Annotated[int, Meta(ge=0, le=0o7777)]
_Nanoseconds = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Seconds = Annotated[float, Meta(ge=-1e300, le=1e300)]


class Placed(Struct, frozen=True, rename="camel"):
    """A folder, or the part of a file's entry that says where it belongs."""

    root: str
    path: str  # below the root, with forward slashes
    mode: _Mode
    mtime_ns: _Nanoseconds

    @property
    def member(self) -> str:
        return f"{self.root}/{self.path}"


class Packed(Placed, frozen=True):
    kind: str
    size: Annotated[int, Meta(ge=0)]
    sha256: str


class About(Struct, frozen=True, rename="camel"):
    store: str
    id: str
    key: str
    last_activity: _Seconds
    title: str | None = None
    label: str | None = None
    project: str | None = None
    tokens: _Seconds = 0
    compressed: bool = False
    needs: tuple[str, ...] = ()
    helper_of: str | None = None


class Manifest(Struct, frozen=True, rename="camel"):
    format: Literal["sessionctl-archive"]
    version: int
    created_at: _Seconds
    session: About
    files: tuple[Packed, ...]  # in the order they were removed in
    folders: tuple[Placed, ...] = ()

    def as_session(self, archive: str, unpacked_in: str = "") -> Session:
        """Its files are named as in the archive, or below the folder they were unpacked in."""
        files = tuple(
            File(os.path.join(unpacked_in, *f.member.split("/")), f.kind, f.size, f.mtime_ns)
            for f in self.files
        )
        return Session(**msgspec.structs.asdict(self.session), files=files, archive=archive)


def about(session: Session, *, confidential: bool) -> About:
    facts = {name: getattr(session, name) for name in About.__struct_fields__}
    return About(**(facts | {"title": None, "label": None} if confidential else facts))


def _check_path(member: str) -> None:
    forbidden = "\0\\:" if os.name == "nt" else "\0"
    try:
        os.fsencode(member)
    except UnicodeError:
        raise DamagedError(f"its manifest has an impossible path, {member!r}") from None
    for part in member.split("/"):
        if part in ("", ".", "..") or any(character in part for character in forbidden):
            raise DamagedError(f"its manifest has an unsafe path, {member!r}")


# The standard json, unlike msgspec, can carry file names that are not valid UTF-8.
def encode(manifest: Manifest) -> bytes:
    return json.dumps(msgspec.to_builtins(manifest)).encode()


def decode(data: bytes) -> Manifest:
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise DamagedError("not a sessionctl archive")
        if (version := document.get("version")) != VERSION:
            raise DamagedError(f"its format version is {version!r}; upgrade sessionctl to read it")
        manifest = msgspec.convert(document, Manifest)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"its manifest is damaged ({error})") from None
    members = [placed.member for placed in (*manifest.files, *manifest.folders)]
    for member in members:
        _check_path(member)
    if not manifest.files or len(set(members)) != len(members):
        raise DamagedError("its manifest lists no files, or one of them twice")
    return manifest
