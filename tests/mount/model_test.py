#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Random file operations on a mount and on tmpfs must have the same results.

FARHEAP_TEST_SEED and FARHEAP_TEST_STEPS choose another run, or a longer one.
"""

import errno
import mmap
import os
import random
import stat
import tempfile
import unittest
from pathlib import Path

from tests.mount import calls
from tests.mount.mount import KIB, MIB, PAGE, MountTest, forget_pages, noise, read_cold, require_fuse

SEED = int(os.environ.get("FARHEAP_TEST_SEED", 1))
STEPS = int(os.environ.get("FARHEAP_TEST_STEPS", 5000))
NOISE = noise(3 * MIB)
OPEN_FILES = 6


def summary(status):
    return status.st_mode, status.st_nlink, status.st_size


class Side:
    """One of the two trees. Each operation draws its arguments from `dice`, which are the same for both."""

    def __init__(self, top):
        self.top = top
        self.files = [os.open(top / "a", os.O_RDWR | os.O_CREAT, 0o644)]
        self.dice = random.Random()

    def path(self):
        return self.top.joinpath(*self.dice.choices("abcde", k=self.dice.choice([1, 1, 1, 2, 2, 3])))

    def file(self):
        return self.dice.choice(self.files)

    def amount(self):
        amount = self.dice.randrange(self.dice.choice([100, 3 * PAGE, 3 * PAGE, 200 * KIB, 200 * KIB, 2 * MIB]))
        return amount // PAGE * PAGE if self.dice.random() < 0.3 else amount

    def data(self):
        start = self.dice.randrange(MIB)
        return NOISE[start:start + self.amount()]

    def open(self):
        extra = self.dice.choice([0, 0, 0, os.O_TRUNC, os.O_EXCL, os.O_APPEND, os.O_SYNC])
        self.files.append(os.open(self.path(), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | extra, 0o644))
        if len(self.files) > OPEN_FILES:
            os.close(self.files.pop(self.dice.randrange(OPEN_FILES)))

    def write(self):
        return os.pwrite(self.file(), self.data(), self.amount())

    def read(self):
        return os.pread(self.file(), self.amount(), self.amount())

    def directly(self):
        """Bypass the page cache, which tmpfs need not do to get the same result."""
        flags = os.O_RDWR | (0 if self.top.is_relative_to("/dev/shm") else os.O_DIRECT)
        descriptor = os.open(f"/proc/self/fd/{self.file()}", flags)
        try:
            os.fsync(descriptor)
            return os.pwrite(descriptor, self.data(), self.amount()), os.pread(descriptor, self.amount(), self.amount())
        finally:
            os.close(descriptor)

    def through_mapping(self):
        descriptor, data, sharing = self.file(), self.data(), self.dice.choice([mmap.MAP_SHARED, mmap.MAP_PRIVATE])
        size = os.fstat(descriptor).st_size
        if size == 0:
            return None
        with mmap.mmap(descriptor, size, sharing) as mapped:
            start = self.dice.randrange(size)
            mapped[start:start + len(data)] = data[:size - start]
            return mapped[self.dice.randrange(size):]

    def truncate(self):
        os.ftruncate(self.file(), self.amount())

    def allocate(self):
        mode = self.dice.choice([0, calls.KEEP_SIZE, calls.PUNCH_HOLE, calls.PUNCH_HOLE])
        calls.fallocate(self.file(), mode, self.amount(), self.amount())

    def copy_sparsely(self):
        """Where the holes are may differ, but they must hide no data."""
        descriptor = self.file()
        copy, at = bytearray(os.fstat(descriptor).st_size), 0
        try:
            while True:
                start = os.lseek(descriptor, at, os.SEEK_DATA)
                at = os.lseek(descriptor, start, os.SEEK_HOLE)
                copy[start:at] = os.pread(descriptor, at - start, start)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
        return copy

    def forget(self):
        forget_pages(self.file())

    def rename(self):
        calls.rename(self.path(), self.path(), self.dice.choice([0, 0, calls.NOREPLACE, calls.EXCHANGE]))

    def change_name(self):
        self.dice.choice([os.mkdir, os.mkdir, os.rmdir, os.rmdir, os.unlink, os.unlink, os.unlink])(self.path())

    def link(self):
        if self.dice.random() < 0.7:
            os.link(self.path(), self.path(), follow_symlinks=False)
        else:
            os.symlink(self.dice.choice("abcde"), self.path())

    def change_attributes(self):
        descriptor, time = self.file(), self.dice.randrange(1 << 60)
        os.chmod(descriptor, 0o600 | self.dice.randrange(0o100))
        os.utime(descriptor, ns=(time, time + 1))
        return os.fstat(descriptor).st_mtime_ns

    def look(self):
        return summary(os.fstat(self.file())), summary(os.lstat(self.path())), sorted(os.listdir(self.path().parent))

    def perform(self, operation, seed):
        self.dice.seed(seed)
        try:
            return operation(self)
        except OSError as error:
            return errno.errorcode[error.errno]

    def close(self):
        while self.files:
            os.close(self.files.pop())

    def contents(self):
        found = {}
        for directory, directories, files in os.walk(self.top):
            for path in (Path(directory, name) for name in directories + files):
                status = path.lstat()
                read = {stat.S_IFREG: read_cold, stat.S_IFLNK: os.readlink}.get(stat.S_IFMT(status.st_mode))
                found[path.relative_to(self.top)] = summary(status), read and read(path)
        return found


WEIGHTS = {Side.open: 8, Side.write: 14, Side.read: 10, Side.directly: 3, Side.through_mapping: 4, Side.truncate: 4,
           Side.allocate: 5, Side.copy_sparsely: 3, Side.forget: 10, Side.rename: 6, Side.change_name: 12,
           Side.link: 3, Side.change_attributes: 2, Side.look: 6}


class Model(MountTest):
    def compare(self, seed):
        far = Side(self.top)
        local = Side(Path(self.enterContext(tempfile.TemporaryDirectory(dir="/dev/shm"))))
        self.addCleanup(far.close)
        self.addCleanup(local.close)
        dice = random.Random(seed)
        for step, operation in enumerate(dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS)):
            throw = dice.getrandbits(64)
            got, expected = far.perform(operation, throw), local.perform(operation, throw)
            where = f"seed {seed}, step {step}, {operation.__name__}"
            if got != expected:
                self.fail(f"{where}: {got!r:.200} instead of {expected!r:.200}")
            if step % 500 == 499:
                self.assertTrue(far.contents() == local.contents(), where)
        self.assertGreater(self.status()["pages_fetched"], STEPS)

        far.close()
        for directory, directories, files in os.walk(self.top, topdown=False):
            for path in (Path(directory, name) for name in directories + files):
                (os.rmdir if stat.S_ISDIR(path.lstat().st_mode) else os.unlink)(path)
        for key in ("files", "used_bytes", "remote_bytes"):
            self.await_status(key, 0)

    def test_on_the_private_server(self):
        self.mount()
        self.compare(SEED)

    def test_sealed_and_coded_over_tcp(self):
        self.mount("--server", ",".join(self.server().url for _ in range(3)), "--redundancy", "2+1", "--encrypt")
        self.compare(SEED + 1)


if __name__ == "__main__":
    require_fuse()
    unittest.main()
