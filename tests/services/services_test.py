#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""A service gives up its cold memory and keeps the rest, on a kernel that shows no hits."""

import json
import mmap
import os
import subprocess
import time
import unittest
from pathlib import Path

from tests.support.harness import FARHEAP, MIB, farheap, require_userfaultfd, status, wait_until
from tests.support.running import RunningTest

SERVICE = str(Path("tests/services/service").resolve())
PAGES_IN_A_MIB = 256
# A process has its stacks, static data and staging area outside the budget.
OUTSIDE = 2 * MIB


class ServiceTest(RunningTest):
    def service(self, flags, mib, hot_percent, run_kib):
        return self.job(f"--misses-only {flags}", SERVICE, mib, hot_percent, run_kib).expect("ready")

    def misses_of(self, job, request):
        before = status(job.pid)["demand_misses"]
        return status(job.ask(request).pid)["demand_misses"] - before


class Cold(ServiceTest):
    def test_cold_runs_are_found_for_few_misses(self):
        job = self.service("--local 1G --max-stall 5%", 128, 25, 2048).ask("load 1")
        wait_until(lambda: job.local_bytes() < 48 * MIB, "the cold memory to leave", 200)
        seen = status(job.pid)
        self.assertLess(seen["demand_misses"], seen["pages_written"] / 20)
        self.assertEqual(seen["hit_source"], "misses")
        job.finish()

    def test_memory_that_left_during_a_sleep_comes_back_in_bulk(self):
        job = self.service("--local 1G --max-stall 1%", 256, 40, 4)
        wait_until(lambda: job.local_bytes() < 128 * MIB, "the memory to leave", 200)
        away = status(job.pid)["pages_written"]
        job.ask("load 1")
        wait_until(lambda: job.local_bytes() > 240 * MIB, "the refill", 60)
        self.assertGreater(status(job.pid)["pages_refilled"], away / 2)
        job.finish()


class Passes(ServiceTest):
    def settled(self):
        job = self.service("--local 40M", 128, 20, 4)
        wait_until(lambda: self.misses_of(job, "sweep") < 20, "the hot pages to stay", 200)
        return job

    def assert_hot_pages_stayed(self, job):
        self.assertLess(self.misses_of(job, "sweep"), 128 * PAGES_IN_A_MIB * 0.2 / 10)
        self.assertLess(job.local_bytes(), 40 * MIB + OUTSIDE)
        job.finish()

    def test_a_snapshot_leaves_the_parent_its_pages(self):
        job = self.settled().ask("snapshot")
        self.assertGreater(status(job.pid)["pages_fetched"], 80 * PAGES_IN_A_MIB)
        self.assert_hot_pages_stayed(job)

    def test_a_lone_worker_is_not_kept_in_the_window(self):
        job = self.service("--local 24M", 128, 20, 4)
        self.assertIn(self.misses_of(job, "worker"), range(1, 15 * 8 * PAGES_IN_A_MIB))
        job.finish()

    def test_a_scan_leaves_the_hot_pages(self):
        job = self.settled()
        time.sleep(2)
        self.assertGreater(self.misses_of(job, "scan"), 0)
        self.assert_hot_pages_stayed(job)

    def test_neither_raises_a_budget_that_follows_stalls(self):
        job = self.service("--local 1G --max-stall 5%", 128, 25, 2048).ask("load 1")
        wait_until(lambda: job.local_bytes() < 48 * MIB, "the cold memory to leave", 200)
        for request in "snapshot", "scan":
            job.popen.stdin.write(f"{request}\n".encode())
            most = 0
            while job.line(0.01) != "ok":
                most = max(most, status(job.pid)["budget_bytes"])
            self.assertLess(max(most, job.local_bytes()), 64 * MIB, request)
            time.sleep(3)
        seen = status(job.pid)
        self.assertGreater(min(seen["snapshot_misses"], seen["scan_misses"]), 0)
        self.assertGreater(seen["miss_curve"][0]["misses"], 0.9 * seen["demand_misses"])
        job.finish()


class Survey(RunningTest):
    def survey(self, *pids):
        result = farheap("survey", "--json", "--seconds=2", *pids)
        self.assertEqual(result.returncode, 0, result.stderr)
        return {finding["pid"]: finding for finding in json.loads(result.stdout)}

    def test_it_tells_what_is_cold_and_takes_nothing(self):
        program = self.start(SERVICE, 128, 25, 2048).expect("ready").ask("load 1")
        finding = self.survey(program.pid)[program.pid]
        self.assertAlmostEqual(finding["resident_bytes"] / MIB, 128, delta=6)
        self.assertAlmostEqual(finding["cold_bytes"] / MIB, 96, delta=36 if finding["huge_page_bytes"] else 6)
        self.assertEqual((finding["cold_shared_bytes"], finding["command"][0]), (0, SERVICE))
        self.assertGreater(program.local_bytes(), 128 * MIB)
        program.finish()

    def test_shared_memory_is_cold_only_if_no_process_uses_it(self):
        file = os.memfd_create("shared")
        self.addCleanup(os.close, file)
        os.ftruncate(file, 32 * MIB)
        self.enterContext(mmap.mmap(file, 0)).write(b"x" * (32 * MIB))
        reader = f"import mmap, time\nm = mmap.mmap({file}, 0)\nprint('ready', flush=True)\n"
        reader += "while True: m[: 8 << 20], time.sleep(0.1)"
        self.start("/usr/bin/python3", "-c", reader, pass_fds=[file]).expect("ready")
        self.assertAlmostEqual(self.survey(os.getpid())[os.getpid()]["cold_shared_bytes"] / MIB, 24, delta=2)

    def test_what_cannot_be_watched_is_named(self):
        job = self.job("--local 8M", SERVICE, 16, 25, 4).expect("ready")
        for pid, reason in (job.pid, "paged already"), (4194304, "no process"), ("x", "'x'"):
            result = farheap("survey", pid)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(reason, result.stderr)
        short = self.start("sleep", 2)
        ended = subprocess.run([FARHEAP, "survey", "--seconds=3", str(short.pid)], capture_output=True, text=True)
        self.assertEqual(ended.returncode, 1)
        self.assertIn(str(short.pid), ended.stderr)


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
