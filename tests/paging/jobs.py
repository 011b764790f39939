"""What the tests of whole jobs share."""

import contextlib
import os
import re
import signal
import subprocess
import time
import unittest
from pathlib import Path

from tests.support.harness import FARHEAP, RUN_FLAGS, SKIP_STATUS, scratch_directory, status, wait_for_stats

PROGRAMS = Path("tests/paging").resolve()
SCENARIOS = str(PROGRAMS / "scenarios")
CROWD = str(PROGRAMS / "crowd")
PAGES = 8192  # In a scenario's working set.
BUDGET = 8 << 20
# A process's anonymous memory outside the budget: 1.25 MiB of eviction buffers, its stacks and its static data.
OUTSIDE_BUDGET = 2 << 20
STOPPED = (74, -signal.SIGKILL)


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return ["Z"]


def supervisor_of(pager):
    for entry in Path("/proc").glob("[0-9]*"):
        if state(entry.name)[1:2] == [str(pager)] and (entry / "comm").read_text() == "farheap-keeper\n":
            return int(entry.name)
    raise AssertionError("the pager has no supervisor")


def anonymous_bytes(pid):
    """The process's resident anonymous memory, as the kernel counts it in the page tables."""
    try:
        found = re.search(r"^Anonymous: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(found[1]) << 10 if found else 0


def scenario_bytes(session):
    """The same for all the scenarios that run in a session."""
    pids = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(entry.name)) == session and any(map((entry / "exe").samefile, (SCENARIOS, CROWD))):
                pids.append(entry.name)
    # A count takes time, so it can include both a page that left and the page that replaced it.
    return min(sum(map(anonymous_bytes, pids)) for _ in range(3))


class JobTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(scratch_directory()))
        self.stats = self.scratch / "stats.json"

    def under_farheap(self, *command, flags=()):
        return [FARHEAP, "run", "--local", str(BUDGET), "--stats", str(self.stats), *RUN_FLAGS, *flags, "--", *command]

    def execute(self, command, **options):
        result = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False, **options)
        if result.returncode == SKIP_STATUS:
            self.skipTest(result.stdout.strip())
        return result

    def succeed(self, command, **options):
        result = self.execute(command, **options)
        self.assertEqual((result.returncode, result.stdout.splitlines()[-1:], result.stderr), (0, ["ok"], ""))
        return wait_for_stats(self.stats)

    def pages(self, command, **options):
        stats = self.succeed(command, **options)
        self.assertGreater(stats["pages_written"], 0)
        self.assertGreater(stats["pages_fetched"], 0)
        return stats

    def scenario(self, name):
        return self.pages(self.under_farheap(SCENARIOS, name))

    def within_budget(self, *command, processes=1, budget=BUDGET, flags=()):
        """Runs a job that pages, and checks its budget by the kernel's figures and by the pager's."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        job = subprocess.Popen(self.under_farheap(*command, flags=flags), text=True, start_new_session=True, **pipes)
        self.enterContext(job)
        self.addCleanup(job.kill)
        peak, deadline = 0, time.monotonic() + 200
        while job.poll() is None:
            self.assertLess(time.monotonic(), deadline, "the job does not end")
            peak = max(peak, scenario_bytes(job.pid))
            time.sleep(0.002)
        self.assertEqual((job.communicate(timeout=100)[0], job.returncode), ("ok\n", 0))
        self.assertGreater(peak, 0, "the job was never sampled")
        self.assertLessEqual(peak, budget + processes * OUTSIDE_BUDGET)
        stats = wait_for_stats(self.stats)
        self.assertLessEqual(stats["peak_local_bytes"], budget)
        self.assertGreater(min(stats["pages_written"], stats["pages_fetched"]), 0)
        return stats

    def hold(self, name="hold", flags=(), prefix=()):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*prefix, *self.under_farheap(SCENARIOS, name, flags=flags)]
        job = self.enterContext(subprocess.Popen(command, text=True, **pipes))
        self.addCleanup(job.kill)
        self.assertEqual(job.stdout.readline(), "ready\n")
        self.assertGreater(status(job.pid)["remote_bytes"], 0)
        return job

    def assert_stopped(self, job, cause):
        out, err = job.communicate(timeout=100)
        self.assertIn(job.returncode, STOPPED)
        self.assertEqual(out, "")
        self.assertRegex(err, rf"\Afarheap: [^\n]*{cause}[^\n]*\n\Z")

    def unshare(self, *flags):
        if self.execute(["unshare", *flags, "true"]).returncode != 0:
            self.skipTest("this user may not make namespaces")
        return ["unshare", *flags]
