"""For tests that watch jobs while they run."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.support.harness import FARHEAP, RUN_FLAGS, kernel_bytes, may_trace, scratch_directory


class Process:
    """A command in a session of its own."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("w") as errors:
            options = {"stderr": errors, "bufsize": 0, "start_new_session": True, **options}
            self.popen = subprocess.Popen(list(map(str, command)), stdin=-1, stdout=-1, **options)
        self.pid = self.popen.pid

    def line(self, seconds=120):
        """The next line of output, or None if there is none in that time."""
        ready = select.select([self.popen.stdout], [], [], seconds)[0]
        return self.popen.stdout.readline().decode().strip() if ready else None

    def expect(self, word):
        line = self.line()
        assert line and line.split()[0] == word, f"got {line!r}: {self.log.read_text()[-600:]}"
        self.words = line.split()[1:]
        return self

    def ask(self, line=""):
        self.popen.stdin.write(f"{line}\n".encode())
        return self.expect("ok")

    def finish(self):
        self.popen.stdin.close()
        self.expect("ok")
        assert self.popen.wait(120) == 0, self.log.read_text()

    def pids(self):
        found = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                found += [pid] if os.getsid(pid) == self.pid else []
        return found

    def local_bytes(self):
        """The session's private memory, as the kernel counts it. A count takes time, so it is the less of two."""
        return min(sum(map(kernel_bytes, self.pids())) for _ in range(2))

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with self.popen:
            pass


class RunningTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(scratch_directory()))
        self.scratch.chmod(0o755)

    def start(self, *command, **options):
        process = Process(command, Path(tempfile.mkstemp(dir=self.scratch)[1]), **options)
        self.addCleanup(process.kill)
        return process

    def job(self, flags, *command, prefix=(), **options):
        return self.start(*prefix, FARHEAP, "run", *flags.split(), *RUN_FLAGS, "--", *command, **options)

    def need_tracing(self):
        if not may_trace():
            self.skipTest("this user lacks CAP_SYS_PTRACE")
