#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Programs that no preload reaches, and programs that are running already."""

import os
import random
import signal
import subprocess
import time
import unittest
from pathlib import Path

from tests.support.harness import (
    FARHEAP,
    KERNEL_SEES_PINNING,
    MIB,
    Memserver,
    farheap,
    kernel_bytes,
    may_trace,
    skip,
    status,
    wait_for_stats,
    wait_until,
)
from tests.support.running import RunningTest

HERE = Path("tests/attach").resolve()
BUSY, HOLD, STATIC, RESIZE = (str(HERE / name) for name in ("busy", "hold", "hold_static", "resize_blocks"))


def footprint(pid):
    """What attaching could leak."""
    proc = Path(f"/proc/{pid}")
    return (proc / "maps").read_text(), sorted(os.listdir(proc / "task")), sorted(os.listdir(proc / "fd"))


class AttachTest(RunningTest):
    def succeed(self, *words):
        result = farheap(*words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def assert_paged(self, process, budget_mib):
        for _ in range(2):
            wait_until(lambda: process.local_bytes() < (budget_mib + 4) * MIB, "the budget to hold")
            process.ask()
        seen = status(process.pid)
        self.assertGreater(min(seen["pages_written"], seen["pages_fetched"]), 0)

    def rounds(self, count, *words):
        program = self.start(BUSY, 16, *words).expect("ready")
        time.sleep(0.2)
        before = footprint(program.pid)
        for number in range(count):
            self.succeed("attach", program.pid, "--local=4M")
            # Every fourth round may end before a page has left.
            if number % 4 != 0:
                wait_until(lambda: status(program.pid)["pages_written"] > 0, "pages to leave")
            time.sleep(random.random() / 20)
            self.succeed("detach", program.pid)
        self.assertEqual(footprint(program.pid), before)
        program.finish()


class WithoutPreload(AttachTest):
    def test_static_programs_and_raw_mappings_are_paged(self):
        for command in [STATIC, 64], ["env", "X=1", STATIC, 64], ["env", "-i", HOLD, 64], [HOLD, 64, "raw"]:
            with self.subTest(command=command):
                job = self.job("--local 16M", *command).expect("ready")
                self.assert_paged(job, 16)
                job.finish()
                self.assertEqual(job.log.read_text(), "")

    def test_the_child_of_a_static_program_gets_an_agent(self):
        job = self.job("--local 16M", STATIC, 48).expect("ready").ask("fork").expect("ok")
        wait_until(lambda: len(status(job.pid)["pids"]) == 2, "the child's agent")
        self.assert_paged(job, 20)
        self.succeed("detach", job.pid)
        wait_until(lambda: all(len(footprint(pid)[1]) == 1 for pid in job.pids()), "the agents to end")
        self.assertEqual(["memfd:" in footprint(pid)[0] for pid in job.pids()], [False, False])
        job.ask()

    def test_blocks_that_grow_over_freed_ones_keep_their_bytes(self):
        stats = self.scratch / "stats"
        self.job(f"--local 12M --stats {stats}", RESIZE, 48).finish()
        self.assertGreater(wait_for_stats(stats)["pages_fetched"], 1000)

    def test_a_go_program_that_grows_at_full_speed_keeps_near_its_budget(self):
        program, stats = self.scratch / "grow", self.scratch / "stats"
        environment = {**os.environ, "CGO_ENABLED": "0", "GOCACHE": str(self.scratch / "cache")}
        subprocess.run(["go", "build", "-o", program, HERE / "grow.go"], env=environment, check=True)
        job = self.job(f"--local 64M --stats {stats}", program, 1024).expect("ok")
        self.assertLess(int(job.words[0]), (64 + 64) * MIB)
        self.assertGreater(wait_for_stats(stats)["pages_fetched"], 0)

    def test_a_descendant_that_must_be_refused_runs_with_one_warning(self):
        job = self.job("--local 256M", "env", "X=1", STATIC, 32, "filter").expect("ready")
        wait_until(job.log.read_text, "the warning")
        job.ask().finish()
        self.assertRegex(job.log.read_text(), r"\Afarheap: process \d+ .* is not paged.*seccomp filter.*\n\Z")

    def test_a_program_ends_when_its_pager_is_killed(self):
        job = self.job("--local 16M", STATIC, 64).expect("ready")
        self.assert_paged(job, 16)
        os.kill(status(job.pid)["pager_pid"], signal.SIGKILL)
        self.assertIn(job.popen.wait(30), (74, -signal.SIGKILL))


class Running(AttachTest):
    def test_a_process_gives_up_memory_and_gets_it_back(self):
        with Memserver("tcp://127.0.0.1:0", "--capacity", "128M") as server:
            program = self.start(HOLD, 64).expect("ready")
            self.succeed("attach", program.pid, "--local=16M", "--server", server.url)
            self.assert_paged(program, 16)
            pager = status(program.pid)["pager_pid"]
            self.assertEqual(os.readlink(f"/proc/{pager}/fd/2"), str(program.log))
            self.succeed("detach", program.pid)
            self.assertEqual(kernel_bytes(pager), 0)
            wait_until(lambda: status(server.url)["used_bytes"] == 0, "the far memory to be freed")
            self.assertGreater(program.local_bytes(), 64 * MIB)
            program.ask().finish()

    def test_a_job_is_detached_forks_and_is_attached_again(self):
        for prefix in [], ["setpriv", "--bounding-set=-sys_ptrace"]:
            with self.subTest(prefix=prefix):
                job = self.job("--local 16M", HOLD, 48, prefix=prefix).expect("ready")
                self.succeed("detach", job.pid)
                job.ask("fork").expect("ok")
                self.assertNotEqual(farheap("status", job.pid).returncode, 0)
                self.succeed("attach", job.pid, "--local=8M")
                wait_until(lambda: kernel_bytes(job.pid) < 12 * MIB, "the budget to hold")
                job.ask()
                self.assertEqual(status(job.pid)["all_pids"], [job.pid])
                self.assertEqual(job.log.read_text(), "")

    def test_later_programs_of_a_detached_job_start_no_pager(self):
        job = self.job("--local 8M", "sh", "-c", f"echo ready; read line; exec {HOLD} 32").expect("ready")
        self.succeed("detach", job.pid)
        job.popen.stdin.write(b"\n")
        self.assertGreater(job.expect("ready").local_bytes(), 32 * MIB)
        job.finish()
        self.assertEqual(job.log.read_text(), "")

    def test_a_process_that_is_stopped_during_detach_goes_on(self):
        program = self.start(HOLD, 32).expect("ready")
        before = footprint(program.pid)
        self.succeed("attach", program.pid, "--local=8M")
        wait_until(lambda: program.local_bytes() < 12 * MIB and not status(program.pid)["pending_bytes"], "eviction")
        time.sleep(0.2)
        os.kill(program.pid, signal.SIGSTOP)
        self.succeed("detach", program.pid)
        os.kill(program.pid, signal.SIGCONT)
        wait_until(lambda: footprint(program.pid) == before, "the agent to end")
        program.ask().finish()

    def test_a_thread_that_ends_is_not_taken_for_the_end_of_its_process(self):
        program = self.start(HOLD, 32, "brief").expect("ready")
        for _ in range(20):
            self.succeed("attach", program.pid, "--local=1G")
            self.succeed("detach", program.pid)
        self.succeed("attach", program.pid, "--local=8M")
        self.assert_paged(program, 8)
        program.finish()

    def test_of_two_attaches_at_once_one_is_refused(self):
        program = self.start(HOLD, 16).expect("ready")
        for _ in range(40):
            both = [self.start(FARHEAP, "attach", program.pid, "--local=4M") for _ in range(2)]
            self.assertEqual(sorted(attach.popen.wait() for attach in both), [0, 1])
            program.ask()
            # The pager that lost may still be ending.
            wait_until(lambda: sum(job["pid"] == program.pid for job in status()) == 1, "one job")
            self.succeed("detach", program.pid)

    def test_gcore_saves_the_heap_of_a_detached_job(self):
        job = self.job("--local 8M", HOLD, 32).expect("ready")
        self.succeed("detach", job.pid)
        subprocess.run(["gcore", "-o", self.scratch / "core", str(job.pid)], capture_output=True, check=True)
        core = next(self.scratch.glob("core.*")).read_bytes()
        self.assertGreater(len(core) - core.count(0), 31 * MIB)

    def test_rounds_lose_and_leak_nothing(self):
        self.rounds(20)
        self.rounds(10, "alone")

    def test_an_interrupted_attach_leaves_the_process_as_it_was(self):
        program = self.start(BUSY, 16).expect("ready")
        time.sleep(0.2)
        before, began = footprint(program.pid), time.monotonic()
        self.succeed("attach", program.pid, "--local=4M")
        takes = time.monotonic() - began
        for _ in range(20):
            farheap("detach", program.pid)
            wait_until(lambda: footprint(program.pid) == before, "the process to be as it was")
            attach = self.start(FARHEAP, "attach", program.pid, "--local=4M")
            time.sleep(random.random() * takes)
            attach.popen.send_signal(random.choice([signal.SIGINT, signal.SIGKILL]))
            attach.popen.wait()
            time.sleep(3 * takes)
        program.finish()


class ManyRounds(AttachTest):
    def test_a_thousand_rounds_lose_and_leak_nothing(self):
        self.rounds(1000)


class Refusals(AttachTest):
    def assert_refused(self, program, reason, prefix=()):
        before = footprint(program.pid)
        command = [*prefix, FARHEAP, "attach", str(program.pid), "--local=8M"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, rf"\Afarheap: cannot attach to {program.pid}: .*{reason}.*; .+\n\Z")
        self.assertEqual(footprint(program.pid), before)

    def test_what_the_process_uses(self):
        filters = ("filter", "seccomp filter"), ("no_userfaultfd", "seccomp filter")
        for how, reason in *filters, ("pagemap", "its own page tables"), ("mem", "self/mem"):
            program = self.start(HOLD, 16, how).expect("ready")
            self.assert_refused(program, reason)
            program.ask().finish()

    def test_the_state_that_it_is_in(self):
        program = self.start(HOLD, 16).expect("ready")
        self.assert_refused(program, "(not yours|CAP_SYS_PTRACE)", ["setpriv", "--bounding-set=-sys_ptrace"])
        os.kill(program.pid, signal.SIGSTOP)
        wait_until(lambda: "stopped" in Path(f"/proc/{program.pid}/status").read_text(), "the stop")
        self.assert_refused(program, "stopped")
        os.kill(program.pid, signal.SIGCONT)
        tracer = self.start("strace", "-p", program.pid)
        wait_until(tracer.log.read_text, "strace to attach")
        self.assert_refused(program, "is tracing it")
        tracer.kill()
        program.ask().finish()

    def test_a_process_that_is_in_a_job(self):
        self.assert_refused(self.job("--local 8M", HOLD, 32).expect("ready"), "in a job already")
        self.assert_refused(self.job("--local 8M", "sh", "-c", "echo ready; read x").expect("ready"), r"in job \d+")


if __name__ == "__main__":
    if not (may_trace() and KERNEL_SEES_PINNING):
        skip("paging without the preload takes CAP_SYS_PTRACE and Linux 6.8")
    unittest.main(verbosity=2)
