"""The saver whose copy is a transcript's compressed form, where it lies, and the way back."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO

import zstandard

from sessionctl.engine.saving import Made, memory_for
from sessionctl.model import Copy, File, Removal
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.system.files import CHUNK, if_unchanged, look
from sessionctl.system.writing import discard, sync_folder
from sessionctl.vault import container, writing
from sessionctl.vault.container import Tick

SUFFIX = ".zst"


def _inflated(path: str) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield from iter(lambda: stream.read(CHUNK), b"")
    except zstandard.ZstdError as error:
        raise DamagedError(str(error)) from None


def _begins(plain: str, compressed: str, tick: Tick) -> int | None:
    """The size of the compressed file's content, if the plain file begins with it."""
    with open(plain, "rb") as file:
        for chunk in _inflated(compressed):
            tick(0)
            if file.read(len(chunk)) != chunk:
                return None
        return file.tell()


class _InPlace:
    """Writes each file's other form beside it, with the same mode and times."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def _convert(self, file: File, tick: Tick, syncs: ExitStack) -> str:
        raise NotImplementedError

    def write(self, removal: Removal, tick: Tick, syncs: ExitStack) -> Made:
        files = removal.sessions[0].files
        paths = [self._convert(file, tick, syncs) for file in files]
        kinds = [file.kind for file in files]
        return lambda: Copy(paths[-1], tuple(map(writing.written, paths, kinds)))

    def commit(self, copies: Sequence[Copy]) -> None:
        for folder in {os.path.dirname(file.path) for copy in copies for file in copy.new_files}:
            sync_folder(folder)

    def settle(self, copy: Copy) -> None:
        pass

    def withdraw(self, copy: Copy) -> None:
        """Unless the program has taken a new file for its own meanwhile."""
        for file in copy.new_files:
            other = (
                file.path.removesuffix(SUFFIX) if file.path.endswith(SUFFIX) else file.path + SUFFIX
            )
            if if_unchanged(file) and look(other):
                discard(file.path)


def _finish(source: File, target: BinaryIO) -> None:
    target.flush()
    shutil.copystat(source.path, target.name)


class Compressor(_InPlace):
    label = "Compressing"

    def _convert(self, file: File, tick: Tick, syncs: ExitStack) -> str:
        path = file.path + SUFFIX
        if look(path):  # a killed run's; the program reads the plain one, which may have grown
            with suppress(DamagedError):
                if _begins(file.path, path, tick) is not None:
                    discard(path)
        if os.path.lexists(path):
            raise SessionctlError(f"{path} exists, and holds something that {file.path} does not")
        target = syncs.enter_context(writing.creating(path))
        with memory_for(file.size):
            compressor = container.compressor(file.size)
            with compressor.stream_writer(target, file.size, closefd=False) as stream:
                for chunk in writing.chunks_of(file, tick):
                    stream.write(chunk)
            _finish(file, target)
            if _begins(file.path, target.name, tick) != file.size:
                raise DamagedError("it did not read back as written")
        return path


class Decompressor(_InPlace):
    label = "Decompressing"

    def _convert(self, file: File, tick: Tick, syncs: ExitStack) -> str:
        path = file.path.removesuffix(SUFFIX)
        target = syncs.enter_context(writing.creating(path))
        with memory_for(file.size * 10):
            _require_whole(file, tick)
            target.writelines(_inflated(file.path))
            _finish(file, target)
            if _begins(target.name, file.path, tick) != target.tell():
                raise DamagedError("it did not read back as written")
        return path


def _require_whole(file: File, tick: Tick) -> None:
    """zstandard's readers take a frame that is cut short for one that has ended."""
    stream, feed = zstandard.ZstdDecompressor().decompressobj(), 1024
    try:
        for chunk in writing.chunks_of(file, tick):
            for start in range(0, len(chunk), feed):
                stream.decompress(chunk[start : start + feed])
    except zstandard.ZstdError as error:
        raise DamagedError(str(error)) from None
    if not stream.eof:
        raise DamagedError(f"{file.path} is cut short")
