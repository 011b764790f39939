#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Whatever a thread is doing, its process is either paged or refused, and runs on as it would have."""

import os
import signal
import unittest
from pathlib import Path

from tests.support.harness import KERNEL_SEES_PINNING, MIB, SKIP_STATUS, farheap, may_trace, skip, wait_until
from tests.support.running import RunningTest

HERE = Path("tests/attach").resolve()


class HarmlessTest(RunningTest):
    def ready(self, program):
        line = program.line()
        if line != "ready" and program.popen.wait(30) == SKIP_STATUS:
            self.skipTest(line)
        self.assertEqual(line, "ready", program.log.read_text())
        return program

    def attach(self, program):
        return farheap("attach", program.pid, "--local=8M")

    def finish(self, program):
        os.kill(program.pid, signal.SIGUSR1)
        program.finish()


class States(HarmlessTest):
    def test_the_agent_starts_from_a_state_of_its_own(self):
        for state in "flags", "dispatch_allows":
            with self.subTest(state):
                program = self.ready(self.start(HERE / "states", 32, state))
                self.assertEqual(self.attach(program).stderr, "")
                wait_until(lambda: program.local_bytes() < 12 * MIB, "eviction")
                self.finish(program)

    def test_a_thread_that_cannot_run_our_code_is_left_alone(self):
        for state, reason in ("dispatch_blocks", "dispatched"), ("32_bit", "32-bit code"):
            with self.subTest(state):
                program = self.ready(self.start(HERE / "states", 16, state))
                self.assertRegex(self.attach(program).stderr, f"cannot attach.*{reason}")
                self.finish(program)

    def test_a_thread_that_steps_through_its_code_lives(self):
        # Its signal handler does not step, so it may be attached there.
        program = self.ready(self.start(HERE / "states", 16, "stepping"))
        for _ in range(10):
            if self.attach(program).returncode == 0:
                self.assertEqual(farheap("detach", program.pid).returncode, 0)
        self.finish(program)

    def test_a_descendant_that_stays_in_such_a_state_runs_with_one_warning(self):
        job = self.ready(self.job("--local 64M", "env", "-i", HERE / "states", 32, "dispatch_blocks"))
        wait_until(lambda: "is not paged" in job.log.read_text(), "the warning")
        self.finish(job)
        self.assertRegex(job.log.read_text(), r"\Afarheap: process \d+ .* is not paged.*dispatched.*\n\Z")


class Calls(HarmlessTest):
    def test_a_call_that_waits_half_done_is_not_disturbed(self):
        for kind in "socket", "terminal", "ring":
            with self.subTest(kind):
                program = self.ready(self.start(HERE / "transfers", kind, "waits"))
                wait_until(lambda: "State:\tS" in Path(f"/proc/{program.pid}/status").read_text(), "the call to wait")
                self.assertRegex(self.attach(program).stderr, "cannot attach.*could cut short")
                self.finish(program)

    def test_a_running_transfer_is_finished(self):
        for kind in "zero", "getrandom", "pipe", "writev", "socket", "sendmsg", "sendfile", "recvmsg", "ring":
            with self.subTest(kind):
                # A thread that shares a core with the other end is seldom seen waiting.
                core = min(os.sched_getaffinity(0))
                program = self.ready(self.start("taskset", "-c", core, HERE / "transfers", kind))
                attached = 0
                for _ in range(4):
                    if self.attach(program).returncode == 0:
                        attached += farheap("detach", program.pid).returncode == 0
                self.finish(program)
                if kind in ("zero", "getrandom"):
                    self.assertEqual(attached, 4)


class DeadPagers(HarmlessTest):
    def test_the_registers_that_a_dead_pager_has_saved_are_not_overwritten(self):
        program = self.ready(self.start(HERE / "states", 16, "flags"))
        self.assertEqual(self.attach(program).stderr, "")
        self.assertEqual(farheap("detach", program.pid).returncode, 0)
        maps = [line.split() for line in Path(f"/proc/{program.pid}/maps").read_text().splitlines()]
        code = [[int(end, 16) for end in line[0].split("-")] for line in maps if line[1] == "r-xp"]
        with open(f"/proc/{program.pid}/mem", "r+b", buffering=0) as memory:
            # An InjectedCode ends with the registers, and then the thread that needs them.
            (end,) = (end for _, end in code if os.pread(memory.fileno(), 4, end - 296) == b"\x0f\x05\xb8\x3c")
            self.assertEqual(os.pread(memory.fileno(), 8, end - 8), bytes(8))
            left = b"\xa5" * 112 + program.pid.to_bytes(8, "little")
            try:
                os.pwrite(memory.fileno(), left, end - len(left))
            except OSError:
                self.skipTest("this kernel lets only a tracer write to code")
            self.assertEqual(self.attach(program).stderr, "")
            self.assertEqual(os.pread(memory.fileno(), len(left), end - len(left)), left)
        self.finish(program)


class Threads(HarmlessTest):
    def test_another_thread_than_the_first_is_stopped(self):
        # Some kernels let the pager write code only through the thread that it traces.
        script = (
            "import select, threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start();"
            "waits = select.epoll(); waits.register(0); print('ready', flush=True); waits.poll(); print('ok')"
        )
        program = self.ready(self.start("/usr/bin/python3", "-c", script))
        self.assertEqual(self.attach(program).stderr, "")
        program.finish()


if __name__ == "__main__":
    if not (may_trace() and KERNEL_SEES_PINNING):
        skip("paging without the preload takes CAP_SYS_PTRACE and Linux 6.8")
    unittest.main(verbosity=2)
