"""The first member of every archive: which sessions it holds, and each file's place and hash."""

import json
import os
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from sessionctl.model import File, Purpose, Session
from sessionctl.model.errors import DamagedError
from sessionctl.system.jsontext import well_formed
from sessionctl.system.names import is_usable_name

NAME = "manifest.json"
FORMAT: Literal["sessionctl-archive"] = "sessionctl-archive"
VERSION = 2
READABLE = (1, 2)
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


class Packed(Placed, frozen=True, omit_defaults=True):
    kind: str
    size: Annotated[int, Meta(ge=0)]
    sha256: str
    helper: str | None = None  # the key of the sub-agent whose it is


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
    empty: bool = False
    orphan: bool = False  # only leftovers of it were packed
    lacks: tuple[str, ...] = ()  # those of its needs that were nowhere when it was packed

    def as_session(self, files: tuple[File, ...], archive: str) -> Session:
        return Session(
            self.store,
            self.id,
            self.key,
            self.last_activity,
            files,
            title=self.title,
            label=self.label,
            project=self.project,
            tokens=self.tokens,
            compressed=self.compressed,
            orphan=self.orphan,
            empty=self.empty,
            needs=self.needs,
            helper_of=self.helper_of,
            archive=archive,
        )


class Manifest(Struct, frozen=True, rename="camel"):
    """The defaults are what version 1 means."""

    format: Literal["sessionctl-archive"]
    version: int
    created_at: _Seconds
    session: About
    files: tuple[Packed, ...]  # in the order they were removed in
    folders: tuple[Placed, ...] = ()
    helpers: tuple[About, ...] = ()
    purpose: Purpose = "archive"
    expires_at: _Seconds | None = None
    home: str | None = None
    generation: Annotated[int, Meta(ge=0, le=2**53)] = 0  # orders copies, whatever the clock did
    stamp: str = ""  # of the sources' sizes and times, to tell without reading that none changed

    @property
    def sessions(self) -> tuple[About, ...]:
        return (self.session, *self.helpers)

    def files_of(self, key: str) -> list[Packed]:
        return [packed for packed in self.files if (packed.helper or self.session.key) == key]


def about(session: Session, lacks: tuple[str, ...], *, confidential: bool) -> About:
    facts = {name: getattr(session, name) for name in About.__struct_fields__ if name != "lacks"}
    hidden = {"title": None, "label": None} if confidential else {}
    return replace(About(**facts, lacks=lacks), **hidden)


def is_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def _check_path(member: str) -> None:
    if not is_path(member):
        raise DamagedError(f"its manifest has an impossible path, {member!r}")
    for part in member.split("/"):
        if part in ("", ".", "..") or not is_usable_name(part):
            raise DamagedError(f"its manifest has an unsafe path, {member!r}")


# The standard json, unlike msgspec, can carry file names that are not valid UTF-8.
def encode(manifest: Manifest) -> bytes:
    return json.dumps(msgspec.to_builtins(manifest)).encode()


def decode(data: bytes) -> Manifest:
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise DamagedError("not a sessionctl archive")
        if (version := document.get("version")) not in READABLE:
            raise DamagedError(f"its format version is {version!r}; upgrade sessionctl to read it")
        manifest = msgspec.convert(document, Manifest)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"its manifest is damaged ({error})") from None
    members = [placed.member for placed in (*manifest.files, *manifest.folders)]
    for member in members:
        _check_path(member)
    if not manifest.files or len(set(members)) != len(members):
        raise DamagedError("its manifest lists no files, or one of them twice")
    keys = [each.key for each in manifest.sessions]
    if not is_path(manifest.home or "") or not manifest.stamp.isascii():
        raise DamagedError("its manifest has an impossible home or stamp")
    if any(key != well_formed(key) for key in keys):
        raise DamagedError("its manifest has an impossible session key")
    if len(set(keys)) < len(keys) or not {p.helper for p in manifest.files} <= {None, *keys}:
        raise DamagedError("its manifest has a session twice, or a file of none")
    return manifest
