"""How the proxy turns ids and refs into file and folder names."""

import hashlib
import re

from sessionctl.model import UNRECOGNISED
from sessionctl.model.errors import SettingsError
from sessionctl.system.jsontext import well_formed

PROTOCOL_FOLDERS = frozenset({"anthropic", "openai", "responses", "google", "_unknown"})
COMPANION_SUFFIX = ".content-store.json"
FALLBACK_SUFFIX = ".fb.json"
#: Groups: the session's key, and which part of it the file is.
PART = re.compile(
    r"(?:[A-Za-z0-9.-]{1,48}_)?([0-9a-f]{24})"
    r"(\.json|\.fb\.json|\.content-store\.json|(?:\.fb)?\.json\.corrupt-(?:preoom-)?[0-9]+)"
)
REF = re.compile(r"m[0-9]{5,7}")
EXPORT = re.compile(r"m[0-9]{5,7}\.txt")
SPILL = re.compile(r"m[0-9]{5,7}(?:-[0-9]+)?-[0-9a-f]{8}\.(?:png|jpg|gif|webp|svg|img)")
FOLDER = re.compile(r"[A-Za-z0-9_-]{1,109}")
IMAGES = "img"

#: The one group that takes part in a match is the writer's pid.
SESSION_TEMPORARY = re.compile(
    r"\.tmp-.*[0-9a-f]{24}.*-([0-9]+)-[0-9]+|.*[0-9a-f]{24}.*\.json\.tmp-enc-([0-9]+)-[0-9]+"
)
#: Top-level folders that never hold sessions.
SET_APART = frozenset({"archive", "backups", "lost+found"})
_PART_KINDS = {
    ".json": "record",
    FALLBACK_SUFFIX: "record",
    COMPANION_SUFFIX: "companion",
}


_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_OWN_FOLDER = re.compile(r"[A-Za-z0-9_-]{0,100}")


def sha(text: str) -> str:
    return hashlib.sha256(well_formed(text).encode()).hexdigest()


def key_of(session_id: str) -> str:
    """The part of a file name that every file of one session shares."""
    return sha(session_id)[:24]


def _dashes(unsafe: re.Match[str]) -> str:
    return "--" if unsafe[0] > "\uffff" else "-"


def plain_folder_of(session_id: str) -> str:
    """One dash for each UTF-16 unit that is not safe. Old image folders have just this name."""
    return _UNSAFE.sub(_dashes, session_id)[:100]


def folder_of(session_id: str) -> str:
    """The session's folder in the retrieve tree."""
    if _OWN_FOLDER.fullmatch(session_id):
        return session_id or "session"
    return f"{plain_folder_of(session_id)}-{sha(session_id)[:8]}"


def hashed_folder_of(key: str) -> str:
    """The folder that some builds use instead. We use it when two ids share `folder_of`."""
    return key[:16]


def normal_ref(text: str) -> str:
    """`m00007` from itself, `M7` or `7`."""
    match = re.fullmatch(r"[mM]?0*([1-9][0-9]{0,6})", text.strip())
    if not match:
        raise SettingsError(f"{text!r} is not a ref; refs look like m00007, M7 or 7")
    return f"m{int(match[1]):05d}"


def classify(name: str) -> tuple[str, str | None]:
    """A file's kind, and the key of the session that its name ties it to."""
    if part := PART.fullmatch(name):
        return _PART_KINDS.get(part[2], "quarantined"), part[1]
    if name.startswith("index.db"):
        return "quarantined" if ".corrupt-" in name else "database", None
    return "temporary" if SESSION_TEMPORARY.fullmatch(name) else UNRECOGNISED, None
