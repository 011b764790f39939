"""A mount for a test, on a directory of its own."""

import json
import os
import random
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from tests.support.harness import FARHEAP, Memserver, skip, wait_until

KIB = 1 << 10
MIB = 1 << 20
PAGE = 4096


def require_fuse() -> None:
    if not os.access("/dev/fuse", os.R_OK | os.W_OK) or not shutil.which("fusermount3"):
        skip("this user may not use FUSE")


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


def is_mounted(directory: Path) -> bool:
    """Unlike os.path.ismount, this sees a mount whose daemon is gone."""
    escaped = str(directory).replace(" ", r"\040")
    return any(line.split()[4] == escaped for line in Path("/proc/self/mountinfo").read_text().splitlines())


def forget_pages(descriptor: int) -> None:
    os.fsync(descriptor)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def read_cold(path: Path) -> bytes:
    """Read from the servers, not from the page cache."""
    with path.open("rb") as file:
        forget_pages(file.fileno())
        return file.read()


def write_synced(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


class MountTest(unittest.TestCase):
    """`top` is the mount point, and `scratch` a local directory."""

    def setUp(self) -> None:
        # Not under TEST_TMPDIR, which is too long a path for a unix socket.
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="farheap-test.", dir="/tmp")))
        self.scratch.chmod(0o755)
        self.top = self.scratch / "far files"
        self.top.mkdir()
        self.log = self.scratch / "log"
        self.addCleanup(self.unmount)

    def server(self, capacity: str = "128M") -> Memserver:
        return self.enterContext(Memserver("tcp://127.0.0.1:0", "--capacity", capacity))

    def mount(self, *flags: str | Path) -> None:
        command = [FARHEAP, "mount", str(self.top), "--log", str(self.log), *map(str, flags)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual((result.returncode, result.stdout), (0, ""), result.stderr)

    def unmount(self) -> None:
        if is_mounted(self.top):
            subprocess.run(["fusermount3", "-uz", self.top], check=True)

    def status(self) -> dict[str, Any]:
        mounts = json.loads(subprocess.check_output([FARHEAP, "status", "--json"]))
        mine: dict[str, Any] = next(each for each in mounts if each.get("mount_point") == str(self.top))
        return mine

    def await_status(self, key: str, value: int) -> None:
        wait_until(lambda: self.status()[key] == value, f"{key} to be {value}")

    def open(self, name: str, flags: int = os.O_RDWR | os.O_CREAT) -> int:
        descriptor = os.open(self.top / name, flags, 0o644)
        self.addCleanup(os.close, descriptor)
        return descriptor

    def assert_fails(self, code: int, call: Any, *args: Any) -> None:
        with self.assertRaises(OSError) as caught:
            call(*args)
        self.assertEqual(caught.exception.errno, code, caught.exception)
