"""The names that linux.py, macos.py and windows.py each define. mypy holds all three to it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NoReturn, Protocol

from sessionctl.model import File
from sessionctl.system.deleted import DeletedFile


class OperatingSystem(Protocol):
    @property
    def NAME(self) -> Literal["linux", "macos", "windows"]: ...

    @property
    def SCHEDULERS(self) -> tuple[str, ...]:
        """Those that the system may have, best first."""

    @property
    def UNLINKS_OPEN_FILES(self) -> bool:
        """Whether a file can lose its name while a process goes on writing to it."""

    @property
    def HOLDS_FILES(self) -> bool:
        """Whether `hold` works."""

    # The machine and its user

    def temp_dir(self) -> str:
        """Where other programs put temporary files. Found without writing anything."""

    def cache_dir(self) -> str:
        """The folder that holds every program's cache."""

    def system_drive(self) -> str | None:
        """Such as "C:", where drives have letters."""

    def user_id(self) -> int | None:
        """The uid, where users have one."""

    def is_mine(self, path: str) -> bool:
        """Whether this user owns it. A link is not followed. Raises OSError."""

    def others_can_read(self, path: str) -> bool:
        """By its mode; False where access lists decide instead. Raises OSError."""

    def become_home_owner(self) -> None:
        """As root in another user's home, become that user for good, or raise SettingsError."""

    # Files

    def list_folder(self, path: str) -> tuple[os.stat_result, list[tuple[str, os.stat_result]]]:
        """The status of a folder, and the name and own status of each entry."""

    def lstat(self, path: str) -> os.stat_result:
        """Raises FileNotFoundError only for what is really not there."""

    def describe(self, path: str, status: os.stat_result, kind: str) -> File:
        """With the time of its last change of any kind, and the bytes that are its alone."""

    def is_placeholder(self, status: os.stat_result) -> bool:
        """Whether reading or listing it would download it from a cloud drive."""

    def is_within(self, path: str, folder: str) -> bool:
        """By name alone, with names compared as the volume compares them."""

    def make_folder_link(self, target: str, link: str) -> None:
        """A symlink or a junction to an absolute path. Neither needs an administrator."""

    def read_link(self, path: str) -> str:
        """Where a symlink or a junction leads, as people would write it."""

    def unlink(self, path: str) -> None:
        """Remove a file, even a read-only one, or a link, even one to a folder."""

    def hold(self, path: str) -> int | None:
        """A descriptor that keeps the file's blocks, though it does not open it. None if none."""

    def check_removable(self, path: str) -> None:
        """Raise the OSError that `unlink` would now, as far as can be told, but remove nothing."""

    def replace(self, source: str, target: str) -> None:
        """Rename over whatever file is there."""

    def rename_new(self, source: str, target: str) -> None:
        """Rename a file, and raise FileExistsError rather than overwrite."""

    def sync_file(self, descriptor: int) -> None:
        """Return once its bytes would survive a power cut."""

    def sync_folder(self, path: str) -> None:
        """The same for the names in a folder."""

    # Locks

    def try_lock(self, descriptor: int) -> bool:
        """Lock a whole file exclusively until it is closed, as flock does. Never waits."""

    def byte_holder(self, descriptor: int, offset: int) -> int | None:
        """The pid that has this byte locked, 0 if it cannot be named, or None if it is free.

        Raises OSError if that cannot be told. On POSIX our own locks are not seen, and closing
        any descriptor of a file drops them all. On Windows our own locks count.
        """

    # Processes

    def survey_holders(self) -> Callable[[File], Sequence[int]]:
        """Gives the pids of others that have a file open, with 0 for any that cannot be named.

        Those known to have it open for writing come first.
        """

    def can_look_into(self, pid: int) -> bool:
        """Whether that survey covers this process."""

    def deleted_files(self) -> list[DeletedFile]:
        """Files with no name left, whose space a process still holds."""

    def start_ticks(self, pid: int) -> str | None:
        """When a process started, in clock ticks since boot, where the system counts so."""

    def boot_id(self) -> str | None: ...

    def machine_id(self) -> str | None: ...

    def pid_namespace(self) -> int | None: ...

    def find_program(self, name: str) -> str | None:
        """Its absolute path, if it is on PATH."""

    def replace_process(
        self, arguments: Sequence[str], folder: str, environment: Mapping[str, str]
    ) -> NoReturn:
        """Become another program, whose arguments no shell interprets. Flush output first."""
