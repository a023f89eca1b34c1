"""The Windows calls that Python's standard library lacks, as plain functions."""

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_void_p, create_string_buffer
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, UINT

ACCESS_DENIED, SHARING_VIOLATION, LOCK_VIOLATION = 5, 32, 33
READ_DATA, READ_ATTRIBUTES, DELETE = 0x1, 0x80, 0x10000
SHARE_NOTHING, SHARE_ALL = 0, 7

_OPEN_EXISTING = 3
# Open folders too, open a link itself, and leave a cloud file where it is.
_AS_IT_IS = 0x02000000 | 0x00200000 | 0x00100000
_EXCLUSIVE_AT_ONCE = 0x2 | 0x1
_BASIC_INFO, _STANDARD_INFO, _COMPRESSION_INFO = 0, 1, 8
_TICKS_BEFORE_1970 = 116_444_736_000_000_000
_PROCESS_INFO = struct.Struct("=I664x")  # RM_PROCESS_INFO, which starts with the pid
_OWNER, _TOKEN_USER, _TOKEN_OWNER, _TOKEN_QUERY = 1, 1, 4, 8

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = HANDLE
_kernel.CreateFileW.argtypes = [LPCWSTR, DWORD, DWORD, c_void_p, DWORD, DWORD, HANDLE]
_kernel.CloseHandle.argtypes = [HANDLE]
_kernel.GetFileInformationByHandleEx.argtypes = [HANDLE, ctypes.c_int, c_void_p, DWORD]
_kernel.LockFileEx.argtypes = [HANDLE, DWORD, DWORD, DWORD, DWORD, c_void_p]
_kernel.UnlockFileEx.argtypes = [HANDLE, DWORD, DWORD, DWORD, c_void_p]


def _last_error(path: str | None = None) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code).rstrip("."), path, code)


def allow_long_paths() -> None:
    """Lift the 260-character limit for this process, whatever the registry says.

    The loader sets this bit of the process block where long paths are enabled. Go's runtime sets
    it for every Go program. It is undocumented, so windows.py does not count on it.
    """
    if sys.getwindowsversion().build >= 15063:
        process_block = ctypes.WinDLL("ntdll").RtlGetCurrentPeb
        process_block.restype = c_void_p
        ctypes.c_ubyte.from_address(process_block() + 3).value |= 0x80


@contextmanager
def opened(path: str, access: int, sharing: int) -> Iterator[int]:
    handle = _kernel.CreateFileW(path, access, sharing, None, _OPEN_EXISTING, _AS_IT_IS, None)
    if handle == HANDLE(-1).value:
        raise _last_error(path)
    try:
        yield handle
    finally:
        _kernel.CloseHandle(handle)


def _ask(handle: int, topic: int, layout: str) -> int:
    answer = create_string_buffer(struct.calcsize(layout))
    if not _kernel.GetFileInformationByHandleEx(handle, topic, answer, len(answer)):
        raise _last_error()
    return int(struct.unpack(layout, answer.raw)[0])


def change_time_ns(handle: int) -> int | None:
    """None on FAT, which keeps none."""
    ticks = _ask(handle, _BASIC_INFO, "=24xq8x")
    return (ticks - _TICKS_BEFORE_1970) * 100 if ticks else None


def allocated_bytes(handle: int, *, packed: bool) -> int:
    """`packed` is for a sparse or compressed file."""
    if packed:
        return _ask(handle, _COMPRESSION_INFO, "=q8x")
    return _ask(handle, _STANDARD_INFO, "=q16x")


def _range(start: int, length: int) -> tuple[int, int, object]:
    overlapped = struct.pack("PPIIP", 0, 0, start & 0xFFFFFFFF, start >> 32, 0)
    return length & 0xFFFFFFFF, length >> 32, create_string_buffer(overlapped)


def try_lock(descriptor: int, start: int, length: int) -> bool:
    handle = msvcrt.get_osfhandle(descriptor)
    if _kernel.LockFileEx(handle, _EXCLUSIVE_AT_ONCE, 0, *_range(start, length)):
        return True
    if ctypes.get_last_error() != LOCK_VIOLATION:
        raise _last_error()
    return False


def unlock(descriptor: int, start: int, length: int) -> None:
    _kernel.UnlockFileEx(msvcrt.get_osfhandle(descriptor), 0, *_range(start, length))


def users_of(path: str) -> list[int]:
    """The pids that the Restart Manager names for one file; none if it cannot tell."""
    manager, session = ctypes.WinDLL("rstrtmgr"), DWORD()
    if manager.RmStartSession(byref(session), 0, ctypes.create_unicode_buffer(33)):
        return []
    try:
        if manager.RmRegisterResources(session, 1, (LPCWSTR * 1)(path), 0, None, 0, None):
            return []
        needed, count, reasons = UINT(), UINT(256), DWORD()
        found = create_string_buffer(_PROCESS_INFO.size * count.value)
        if manager.RmGetList(session, byref(needed), byref(count), found, byref(reasons)):
            return []
        return [pid for (pid,) in _PROCESS_INFO.iter_unpack(found.raw) if pid][: count.value]
    finally:
        manager.RmEndSession(session)


def is_owned(path: str) -> bool:
    """Whether its owner is this user, or the group that owns whatever this user creates."""
    security, size = ctypes.WinDLL("advapi32", use_last_error=True), DWORD()
    descriptor, owner, token = create_string_buffer(1024), c_void_p(), HANDLE()
    if not (
        security.GetFileSecurityW(path, _OWNER, descriptor, len(descriptor), byref(size))
        and security.GetSecurityDescriptorOwner(descriptor, byref(owner), byref(size))
        and security.OpenProcessToken(HANDLE(-1), _TOKEN_QUERY, byref(token))
    ):
        raise _last_error(path)
    try:
        answer = create_string_buffer(256)  # starts with a pointer to the SID
        return bool(owner) and any(
            security.GetTokenInformation(token, topic, answer, len(answer), byref(size))
            and security.EqualSid(owner, c_void_p.from_buffer(answer))
            for topic in (_TOKEN_USER, _TOKEN_OWNER)
        )
    finally:
        _kernel.CloseHandle(token)
