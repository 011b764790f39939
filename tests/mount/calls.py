"""The system calls that Python lacks."""

import ctypes
import mmap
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


def map_shared(descriptor: int, length: int) -> int:
    """Unlike the module mmap, this keeps no descriptor, whose closing would flush the file."""
    _libc.mmap.restype = ctypes.c_void_p
    return int(_libc.mmap(None, ctypes.c_size_t(length), mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor,
                          ctypes.c_int64(0)))


def unmap(address: int, length: int) -> None:
    _check(_libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(length)))


def rename(old: Path, new: Path, flags: int) -> None:
    _check(_libc.renameat2(_CURRENT_DIRECTORY, bytes(old), _CURRENT_DIRECTORY, bytes(new), flags))
