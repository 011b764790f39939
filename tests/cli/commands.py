"""Runs farheap's commands as a user does, and checks the form of their messages."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.harness import FARHEAP, RUN_FLAGS, scratch_directory

MIB = 1 << 20
NOBODY = 65534

# Fills 48 MiB, says so, and then checks random pages until its stdin closes.
WORKER = """
import mmap, random, select, sys
pages = 48 * 256
heap = mmap.mmap(-1, pages * 4096, flags=mmap.MAP_PRIVATE)
def content(page): return (page + 1).to_bytes(8, "little") * 512
def check(page): assert heap[page * 4096:(page + 1) * 4096] == content(page)
for page in range(pages): heap.write(content(page))
print("filled", flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    for _ in range(100): check(random.randrange(pages))
for page in range(pages): check(page)
"""


def farheap(*words: object, program: str = FARHEAP, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [program, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120, **options)


def farheap_json(*words: object) -> Any:
    result = farheap(*words, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextlib.contextmanager
def running_job(*flags: str, argument: str | bytes = "", wrapper: tuple[str, ...] = ()) -> Iterator[int]:
    """Give the pid of a job that pages, and at the end require that it found every byte right."""
    run: list[str | bytes] = [*wrapper, FARHEAP, "run", *RUN_FLAGS, "--local", "16M", *flags, "--"]
    with subprocess.Popen([*run, sys.executable, "-c", WORKER, argument], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as job:
        assert job.stdout and job.stdout.readline() == b"filled\n"
        yield job.pid
    assert job.returncode == 0


class CommandTest(unittest.TestCase):
    def setUp(self) -> None:
        # Not under TEST_TMPDIR, which is too long a path for a unix socket and closed to other users.
        self.scratch = Path(self.enterContext(scratch_directory()))

    def key_file(self, name: str, content: bytes) -> str:
        path = self.scratch / name
        path.touch(0o600)
        path.write_bytes(content)
        return str(path)

    def unserved_port(self) -> int:
        """A port that is kept from others, and that refuses connections."""
        holder = self.enterContext(socket.socket())
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])

    def as_nobody(self) -> dict[str, Any]:
        """Options for `farheap` that run a copy of the product as another user."""
        if os.geteuid() != 0:
            self.skipTest("only root can act as another user")
        self.scratch.chmod(0o755)
        subprocess.run(["cp", "-rL", Path(FARHEAP).parents[1], self.scratch / "dist"], check=True)
        program = str(self.scratch / "dist/bin/farheap")
        return {"program": program, "user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}

    def assert_refused(self, result: subprocess.CompletedProcess[str], status: int, *patterns: str) -> None:
        """One line on stderr, with a cause and then a cure, and nothing on stdout."""
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertRegex(result.stderr, r"\Afarheap: [^\n\x1b]+; [^\n\x1b]+\n\Z")
        for pattern in patterns:
            self.assertRegex(result.stderr, pattern)
