#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""A core dump has every far page, or there is none."""

import os
import resource
import signal
import subprocess
import unittest
from pathlib import Path

from tests.support.harness import (
    FARHEAP,
    KERNEL_SEES_PINNING,
    MIB,
    farheap,
    require_userfaultfd,
    skip,
    status,
    wait_until,
)
from tests.support.running import RunningTest

CRASH, STATIC = (str(Path("tests/defaults", name).resolve()) for name in ("crash", "crash_static"))


def soft_limit(pid):
    return int(Path(f"/proc/{pid}/limits").read_text().partition("Max core file size")[2].split()[0])


class CoreDumps(RunningTest):
    def paged(self, program, how, flags="", limit=resource.RLIM_INFINITY):
        if program == STATIC:
            self.need_tracing()
            if not KERNEL_SEES_PINNING:
                self.skipTest("static programs need Linux 6.8")
        self.directory = self.scratch / "dumps"
        self.directory.mkdir()
        prefix = ["prlimit", f"--core={limit}:unlimited"]
        job = self.job(f"--local 8M {flags}", program, how, prefix=prefix, cwd=self.directory).expect("ready")
        wait_until(lambda: job.local_bytes() < 12 * MIB, "the pages to leave")
        self.assertGreater(status(job.pid)["pages_written"], 0)
        return job

    def dumped_mib(self, job, number=signal.SIGSEGV):
        """How much of the program's memory is in its dump. None if there is no dump."""
        job.popen.stdin.close()
        self.assertEqual(job.popen.wait(100), -number)
        dumps = list(self.directory.iterdir())
        return dumps[0].read_bytes().count(b"\xa5" * MIB) if dumps else None

    def test_the_dump_has_the_far_pages(self):
        job = self.paged(CRASH, "plain")
        self.assertEqual(job.words, ["-1"])
        self.assertGreaterEqual(self.dumped_mib(job), 32)

    def test_another_thread_does_not_end_the_process_meanwhile(self):
        self.assertGreaterEqual(self.dumped_mib(self.paged(CRASH, "thread"), signal.SIGABRT), 32)

    def test_a_signal_that_is_let_in_for_a_moment_is_fatal_too(self):
        self.assertIsNone(self.dumped_mib(self.paged(CRASH, "waiting", limit=0), signal.SIGQUIT))

    def test_a_crash_that_cannot_be_caught_leaves_no_dump(self):
        self.assertIsNone(self.dumped_mib(self.paged(CRASH, "blocked")))

    def test_nor_does_one_just_after_dumps_were_allowed(self):
        self.assertIsNone(self.dumped_mib(self.paged(CRASH, "late", limit=0)))

    def test_without_fetching_there_is_no_dump(self):
        self.assertIsNone(self.dumped_mib(self.paged(CRASH, "plain", "--fetch-before-dump=false")))

    def test_a_static_program_leaves_no_dump(self):
        self.assertIsNone(self.dumped_mib(self.paged(STATIC, "plain")))

    def test_it_leaves_a_whole_one_after_a_fetch(self):
        job = self.paged(STATIC, "plain")
        self.assertEqual(farheap("fetch", job.pid).returncode, 0)
        self.assertGreaterEqual(self.dumped_mib(job), 32)

    def test_detaching_gives_the_limit_back(self):
        job = self.paged(STATIC, "plain", limit=512 * MIB)
        self.assertEqual(farheap("detach", job.pid).returncode, 0)
        self.assertEqual(soft_limit(job.pid), 512 * MIB)

    @unittest.skipUnless(os.geteuid() == 0 and KERNEL_SEES_PINNING, "attaching takes root and Linux 6.8")
    def test_so_it_does_to_another_user_without_the_right_to_set_limits(self):
        self.need_tracing()
        nobody = ["prlimit", f"--core={MIB}:unlimited", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        program = self.start(*nobody, "sh", "-c", "echo ready; read line").expect("ready")
        attach = [FARHEAP, "attach", str(program.pid), "--local=8M"]
        subprocess.run(["setpriv", "--bounding-set=-sys_resource", *attach], check=True, capture_output=True)
        self.assertEqual(soft_limit(program.pid), 1)
        self.assertEqual(farheap("detach", program.pid).returncode, 0)
        self.assertEqual(soft_limit(program.pid), MIB)

    def test_and_to_a_daemon_whose_parent_has_gone(self):
        script = "import os, resource\nmemory = b'x' * (16 << 20)\nresource.setrlimit(resource.RLIMIT_CORE, (4096, -1))"
        script += "\nif os.fork() == 0: print('daemon', os.getpid(), flush=True); input()"
        prefix = ["prlimit", f"--core={MIB}:unlimited"]
        job = self.job("--local 64M", "/usr/bin/python3", "-c", script, prefix=prefix).expect("daemon")
        daemon = int(job.words[0])
        job.popen.wait(30)
        wait_until(lambda: farheap("detach", daemon).returncode == 0, "the daemon to be detached")
        self.assertEqual(soft_limit(daemon), 4096)

    def test_a_child_gets_the_limit_that_its_parent_knows(self):
        job = self.paged(CRASH, "child", limit=512 * MIB)
        job.popen.stdin.close()
        self.assertEqual(job.expect("limit").words, [str(256 * MIB // 512)])


if __name__ == "__main__":
    require_userfaultfd()
    if Path("/proc/sys/kernel/core_pattern").read_text()[0] in "|/@":
        skip("this host does not write core dumps to the working directory")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY and os.geteuid() != 0:
        skip("this user may not write core dumps")
    unittest.main(verbosity=2)
