"""Which archives exist.

They lie in our data folder and in `archive.to`, one folder a store. For one written elsewhere, a
pointer in the data folder has its path and manifest, so that it is listed while its volume is away.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.model import File, Problem, Session
from sessionctl.model.errors import DamagedError, SessionctlError, attempt
from sessionctl.state import folders, known, paths, volumes
from sessionctl.state.cache import FactCache
from sessionctl.system.files import look, walk
from sessionctl.system.jsontext import well_formed
from sessionctl.system.writing import save
from sessionctl.vault import container
from sessionctl.vault import manifest as manifests
from sessionctl.vault.manifest import About, Manifest

SUFFIX = ".tar.zst"
POINTER = ".pointer"


class _Summary(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """What listing needs of a manifest, whose list of files can be long."""

    path: bytes
    head: Manifest
    sizes: dict[str, int]
    transcript_sizes: dict[str, int]


class Archive(Struct, frozen=True, gc=False):
    path: str
    head: Manifest  # without files and folders
    sizes: dict[str, int]  # session key -> its bytes once restored
    transcript_sizes: dict[str, int]
    file: File | None  # None while its volume is away
    pointer: File | None = None

    @property
    def files(self) -> tuple[File, ...]:
        """What has to go for it to be gone."""
        return tuple(filter(None, (self.file, self.pointer)))

    @property
    def version(self) -> tuple[float, ...]:
        """Higher for a later state of the session, and equal for copies of one archive."""
        head = self.head
        whole = not head.session.orphan
        return whole, head.generation, head.session.last_activity, sum(self.sizes.values())

    @property
    def rank(self) -> tuple[float, ...]:
        """The copy to use ranks highest. The clock has the last say only."""
        return *self.version, bool(self.file), self.head.created_at

    def manifest(self) -> Manifest:
        source = self.pointer.path if self.pointer and not self.file else self.path
        found = attempt(_read_manifest, source)
        if isinstance(found, Problem):
            raise SessionctlError(str(found))
        return found[1]

    def session(self, about: About) -> Session:
        """As it is on disk now: one file, which a family's first session stands for."""
        own = self.file and about.key == self.head.session.key
        return about.as_session((self.file,) if self.file and own else (), self.path)


def _read_manifest(path: str) -> tuple[str, Manifest]:
    if path.endswith(POINTER):
        with open(path, "rb") as file:
            target, _, text = file.read(manifests.MAX_BYTES).partition(b"\n")
        try:
            archive = json.loads(target)
            if not manifests.is_path(archive) or not archive.endswith(SUFFIX):
                raise ValueError(f"it names {archive!r}")
            return archive, manifests.decode(text)
        except (ValueError, TypeError, RecursionError) as error:
            raise DamagedError(f"not a pointer to an archive ({error})") from None
    with container.reading(path) as contents:
        return path, contents.manifest


def _mended(about: About) -> About:
    texts = {name: getattr(about, name) for name in ("id", "title", "label", "project")}
    return replace(about, **{name: text and well_formed(text) for name, text in texts.items()})


def _summarise(path: str) -> _Summary:
    target, manifest = _read_manifest(path)
    sizes, transcripts = Counter[str](), Counter[str]()
    for packed in manifest.files:
        sizes[key := packed.helper or manifest.session.key] += packed.size
        transcripts[key] += packed.size * (packed.kind == "transcript")
    session, *helpers = map(_mended, manifest.sessions)
    head = replace(manifest, files=(), folders=(), session=session, helpers=tuple(helpers))
    return _Summary(os.fsencode(target), head, dict(sizes), dict(transcripts))


def _as_archive(file: File, summary: _Summary) -> Archive:
    facts = summary.head, summary.sizes, summary.transcript_sizes
    if file.kind == "archive":
        return Archive(file.path, *facts, file)
    path = os.fsdecode(summary.path)
    target = attempt(lambda target: look(target, "archive"), path)
    return Archive(path, *facts, target if isinstance(target, File) else None, file)


def at(path: str) -> Archive:
    file = look(os.path.realpath(path), "archive")
    found = attempt(_summarise, file.path) if file else Problem(path, "there is no such file")
    if isinstance(found, Problem) or not file:
        raise SessionctlError(str(found))
    return _as_archive(file, found)


def pointer_path(path: str, store: str) -> str:
    return os.path.join(paths.archives_dir(), store, os.path.basename(path) + POINTER)


def point_to(path: str, manifest: Manifest) -> None:
    """Unless it lies in our own folder."""
    pointer = pointer_path(path, manifest.session.store)
    ours, its = os.path.dirname(pointer), os.path.dirname(path)
    if os.path.realpath(ours) != os.path.realpath(its) and not look(pointer):
        save(pointer, json.dumps(path).encode(), b"\n", manifests.encode(manifest), durable=True)


def _with_pointers_joined(found: Sequence[Archive]) -> list[Archive]:
    """An archive and a pointer of its name are one, even after its folder was moved."""
    pointers = {os.path.basename(a.path): a for a in found if a.pointer}
    if not pointers:
        return list(found)
    joined = []
    for archive in (archive for archive in found if not archive.pointer):
        pointed = pointers.get(name := os.path.basename(archive.path))
        if pointed and (not pointed.file or os.path.samefile(pointed.path, archive.path)):
            joined.append(replace(archive, pointer=pointers.pop(name).pointer))
        else:
            joined.append(archive)
    return [*joined, *pointers.values()]


class Vault:
    """Our own archives, or with `source` those anywhere below that folder."""

    def __init__(self, configured: str, source: str | None = None) -> None:
        self.configured, self.source = configured, source
        self._read: dict[str, tuple[list[Archive], list[Problem]]] = {}

    @cached_property
    def folders(self) -> list[str]:
        name = os.path.basename(paths.archives_dir())
        found = [os.path.join(folder, name) for folder in folders.data_dirs()]
        if os.path.realpath(self.configured) not in map(os.path.realpath, found):
            found.append(self.configured)
            volumes.note([self.configured])
        return found

    def _load(self, store: str) -> tuple[list[Archive], list[Problem]]:
        name = "source" if self.source else store
        if name not in self._read:
            problems: list[Problem] = []
            tops = [self.source] if self.source else [os.path.join(f, store) for f in self.folders]
            files = [
                listing.file(name, status, "archive" if name.endswith(SUFFIX) else "pointer")
                for top in tops
                for listing in walk(top, problems)
                for name, status in listing.files
                # macOS leaves a "._" twin beside each file on a foreign volume.
                if name.endswith(SUFFIX if self.source else (SUFFIX, POINTER))
                and not name.startswith("._")
            ]
            read = FactCache(name).read("archives", files, _summarise, _Summary)
            problems += [each for each in read if isinstance(each, Problem)]
            pairs = zip(files, read, strict=True)
            found = [_as_archive(file, each) for file, each in pairs if isinstance(each, _Summary)]
            self._read[name] = _with_pointers_joined(found), problems
        return self._read[name]

    def archives(self, store: str) -> list[Archive]:
        return [archive for archive in self._load(store)[0] if archive.head.session.store == store]

    def unreadable(self, store: str) -> list[Problem]:
        return self._load(store)[1]

    def reread(self) -> None:
        self._read.clear()

    def needed(self, store: str, ignoring: Iterable[str] = ()) -> tuple[set[str], list[Problem]]:
        """Keys that archived sessions need, and the unreadable archives that were never read.

        `ignoring` are the keys of sessions whose needs do not count.
        """
        before, unreadable = known.recall(f"needs-{store}", list[str]), self.unreadable(store)
        hidden = {problem.path for problem in unreadable}
        away = {folder for folder in {*map(os.path.dirname, before)} if volumes.is_away(folder)}
        unseen = {
            path: keys
            for path, keys in before.items()
            if path in hidden or os.path.dirname(path) in (*away, *hidden)
        }
        archives, skipped = self.archives(store), set(ignoring)
        seen = {archive.path: _needs_beyond(archive.head) for archive in archives}
        known.remember(f"needs-{store}", unseen | seen, before)
        counted = [seen[a.path] for a in archives if a.head.session.key not in skipped]
        needed = {key for keys in (*unseen.values(), *counted) for key in keys}
        return needed, [p for p in unreadable if p.path not in unseen and p.path not in seen]


def _needs_beyond(manifest: Manifest) -> list[str]:
    needs = {key for about in manifest.sessions for key in about.needs}
    return sorted(needs - {about.key for about in manifest.sessions})


def remember_needs(store: str, written: Iterable[tuple[str, Manifest]]) -> None:
    """So that ancestors are safe even if these archives are damaged before any run reads them."""
    if needs := {path: keys for path, manifest in written if (keys := _needs_beyond(manifest))}:
        before = known.recall(f"needs-{store}", list[str])
        known.remember(f"needs-{store}", before | needs, before)
