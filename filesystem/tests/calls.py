"""The system calls that Python lacks."""

import ctypes
import os
from pathlib import Path

KEEP_SIZE, PUNCH_HOLE = 1, 3
NOREPLACE, EXCHANGE = 1, 2
_CURRENT_DIRECTORY = -100
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def fallocate(descriptor: int, mode: int, offset: int, length: int) -> None:
    _check(_libc.fallocate(descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def rename(old: Path, new: Path, flags: int) -> None:
    _check(_libc.renameat2(_CURRENT_DIRECTORY, bytes(old), _CURRENT_DIRECTORY, bytes(new), flags))
