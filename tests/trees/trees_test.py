#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""A job of many processes costs what the kernel says, and farheap reports it so."""

import os
import resource
import signal
import subprocess
import time
import unittest
from pathlib import Path

from tests.support.harness import (
    FARHEAP,
    MIB,
    RUN_FLAGS,
    farheap,
    kernel_bytes,
    may_trace,
    require_userfaultfd,
    status,
    wait_for_stats,
    wait_until,
)
from tests.support.running import RunningTest

HOLDER, WORKERS = (str(Path("tests/trees", name).resolve()) for name in ("holder", "workers"))
# Each process has stacks, static data and its agent's staging area outside the budget.
OUTSIDE = MIB // 2
WITHOUT_FORK_EVENTS = ["setpriv", "--bounding-set=-sys_ptrace"] if may_trace() else []


class Forks(RunningTest):
    def test_sleeping_children_cost_nothing(self):
        for prefix in [], WITHOUT_FORK_EVENTS:
            with self.subTest(prefix=prefix):
                job = self.job("--local 32M", WORKERS, 24, 30, "sleep", prefix=prefix).expect("ready")
                time.sleep(1)
                seen = status(job.pid)
                self.assertEqual((len(seen["pids"]), seen["pages_evicted"]), (31, 0))
                self.assertLess(abs(job.local_bytes() - seen["local_bytes"]), 31 * OUTSIDE)
                job.finish()

    def test_shared_pages_leave_every_process_and_are_stored_once(self):
        for prefix in [], WITHOUT_FORK_EVENTS:
            with self.subTest(prefix=prefix):
                job = self.job("--local 64M", WORKERS, 48, 6, "sleep", prefix=prefix).expect("ready")
                self.assertEqual(farheap("resize", job.pid, "--local=8M").returncode, 0)
                wait_until(lambda: job.local_bytes() < 8 * MIB + 7 * OUTSIDE, "the pages to leave")
                wait_until(lambda: status(job.pid)["local_bytes"] <= 8 * MIB, "the last of them")
                self.assertIn(status(job.pid)["pages_written"] * 4096 // MIB, range(40, 50))
                job.finish()

    def test_pages_that_children_read_are_stored_once(self):
        job = self.job("--local 16M", WORKERS, 48, 4, "read").expect("ready")
        wait_until(lambda: job.local_bytes() < 16 * MIB + 5 * OUTSIDE, "the budget to hold")
        seen = status(job.pid)
        self.assertGreater(seen["pages_fetched"], 0)
        self.assertLess(seen["pages_written"] * 4096, 52 * MIB)
        job.finish()

    def test_copies_on_write_wait_for_room(self):
        self.need_tracing()
        job, peak = self.job("--local 32M", WORKERS, 24, 8, "write"), 0
        while (line := job.line(0.01)) is None:
            peak = max(peak, job.local_bytes())
        self.assertEqual(line, "ready")
        # Counting processes one after another sees some pages twice.
        self.assertLess(peak, 1.25 * 32 * MIB + 9 * OUTSIDE)
        self.assertGreater(status(job.pid)["remote_bytes"], 8 * 24 * MIB - 32 * MIB)
        job.finish()

    def test_a_stopped_child_keeps_shared_pages_in_every_process(self):
        job = self.job("--local 64M", WORKERS, 32, 1, "sleep").expect("ready")
        child = next(pid for pid in job.pids() if pid != job.pid)
        os.kill(child, signal.SIGSTOP)
        farheap("resize", job.pid, "--local=8M")
        wait_until(lambda: status(job.pid)["unevictable_bytes"] > 24 * MIB, "the pages to be found unevictable")
        self.assertGreater(kernel_bytes(job.pid, "Anonymous"), 28 * MIB)
        os.kill(child, signal.SIGCONT)
        wait_until(lambda: job.local_bytes() < 12 * MIB, "the pages to leave")
        job.finish()

    def test_a_parent_whose_children_have_gone_takes_few_faults(self):
        job = self.job("--local 128M", WORKERS, 64, 3, "leave").expect("ready")
        seen = status(job.pid)
        self.assertLess(seen["faults"], 64 * 256 // 16)
        self.assertLess(seen["peak_local_bytes"], 70 * MIB)
        job.finish()

    def test_many_workers_share_the_pagers_tables(self):
        self.need_tracing()
        job = self.job("--local 64M", WORKERS, 512, 100, "sleep").expect("ready")
        seen = status(job.pid)
        # A table for each would take 150 MiB.
        self.assertLess(kernel_bytes(seen["pager_pid"], "RssAnon", "status"), 32 * MIB)
        self.assertGreater(seen["pages_evicted"], 0)
        job.finish()


class Outside(RunningTest):
    def test_memory_outside_the_budget_is_reported_and_named_once(self):
        unpaged = ["env", "-u", "LD_PRELOAD", HOLDER, 48, "heap"]
        for name, command in ("shared memory", [HOLDER, 48, "shared"]), ("stacks", [HOLDER, 48, "stack"]), (
            "processes that are not paged", unpaged
        ):
            with self.subTest(name=name):
                job = self.job("--local 16M --preload-only", *command).expect("ready")
                wait_until(job.log.read_text, "the warning")
                self.assertRegex(job.log.read_text(), rf"outside its budget of 16.* MiB: 4\S+ MiB in {name}")
                self.assertIn(status(job.pid)["outside_bytes"] // MIB, range(48, 52))
                self.assertRegex(farheap("status", job.pid).stdout, r"outside +4\S+ MiB not paged, more than")
                job.finish()
                self.assertEqual(job.log.read_text().count("\n"), 1)


class Daemons(RunningTest):
    def test_a_small_daemon_keeps_its_job_and_its_resized_budget(self):
        # Like many daemons, it overwrites its environment with a title.
        script = f'$0 = "daemon " x 999; $| = 1; print "ready $$\\n"; <STDIN>; exec "{HOLDER}", 64, "heap"'
        stats = self.scratch / "stats"
        launcher = 'exec 3<&0; perl -e "$0" <&3 & sleep 0.3'
        job = self.job(f"--local 32M --stats {stats}", "sh", "-c", launcher, script).expect("ready")
        daemon = int(job.words[0])
        job.popen.wait()
        wait_until(stats.exists, "the statistics of the command")
        self.assertEqual(farheap("resize", daemon, "--local=8M").returncode, 0)
        job.popen.stdin.write(b"\n")
        job.expect("ready")
        seen = status(daemon)
        self.assertEqual((seen["pid"], seen["all_pids"], seen["budget_bytes"]), (job.pid, [daemon], 8 * MIB))
        self.assertLess(kernel_bytes(daemon), 10 * MIB)
        job.finish()
        wait_until(lambda: not kernel_bytes(seen["pager_pid"]), "the pager to end")
        self.assertGreater(wait_for_stats(stats)["pages_fetched"], 0)

    def test_a_small_daemon_does_not_keep_the_commands_output_open(self):
        script = "sleep 100 >/dev/null 2>&1 & echo $!"
        command = [FARHEAP, "run", "--local=8M", *RUN_FLAGS, "--", "sh", "-c", script]
        daemon = int(subprocess.run(command, capture_output=True, timeout=50, check=True).stdout)
        self.addCleanup(os.kill, daemon, signal.SIGKILL)
        self.assertEqual(status(daemon)["all_pids"], [daemon])

    def test_a_daemon_can_capture_the_output_of_a_paged_child(self):
        done = self.scratch / "done"
        script = f'(exec >/dev/null 2>&1; sleep 0.3; out=$({HOLDER} 32 heap </dev/null 2>&1); echo "$out" >{done}) &'
        subprocess.run([FARHEAP, "run", "--local=8M", *RUN_FLAGS, "--", "sh", "-c", script], stderr=-1, check=True)
        wait_until(lambda: done.exists() and done.read_text().endswith("ok\n"), "the daemon to get the output")


class Debugging(RunningTest):
    def gdb_reads(self, job, *target):
        command = ["gdb", "-nx", "-batch", "-ex", f"x/gx {job.words[0]}", HOLDER, *map(str, target)]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def test_a_debugger_reads_pages_that_were_fetched(self):
        self.need_tracing()
        job = self.job("--local 8M", HOLDER, 32, "heap").expect("ready")
        word = job.words[1][2:]
        self.assertNotIn(word, self.gdb_reads(job, "-p", job.pid))
        self.assertEqual(farheap("fetch", job.pid).returncode, 0)
        self.assertGreater(job.local_bytes(), 32 * MIB)
        self.assertIn(word, self.gdb_reads(job, "-p", job.pid))
        self.assertEqual(farheap("fetch", "--resume", job.pid).returncode, 0)
        wait_until(lambda: job.local_bytes() < 10 * MIB, "the pages to leave again")
        job.finish()

    def test_gdb_reads_far_pages_from_a_core_dump(self):
        if Path("/proc/sys/kernel/core_pattern").read_text()[0] in "|/@":
            self.skipTest("this host does not write core dumps to the working directory")
        if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
            self.skipTest("this user may not write core dumps")
        for how, number in ("crash", signal.SIGSEGV), ("abort", signal.SIGABRT):
            with self.subTest(how):
                directory = self.scratch / how
                directory.mkdir()
                job = self.job("--local 8M", "prlimit", "--core=unlimited", HOLDER, 32, how, cwd=directory)
                job.expect("ready").popen.stdin.close()
                self.assertEqual(job.popen.wait(100), -number)
                dump = self.gdb_reads(job, "-c", next(directory.iterdir()))
                self.assertIn(job.words[1][2:], dump)
                self.assertRegex(dump, r"#0 .*hold" if how == "crash" else "SIGABRT")


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
