#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Where the kernel shows hits, scattered hot pages stay. It loads a hook into the kernel, so it needs the test VM."""

import array
import os
import shutil
import socket
import struct
import time
import unittest
from pathlib import Path
from unittest import mock

from tests.support.harness import DIST, FARHEAP, MIB, farheap, skip, status, wait_until
from tests.support.running import RunningTest

SOURCE = "page_idle" if Path("/sys/kernel/mm/page_idle").exists() else "bpf"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
HEAP_MIB, HOT_PERCENT, SMALL_MIB = 32, 40, 18
HOT_PAGES = HEAP_MIB * 256 * HOT_PERCENT // 100
OUTSIDE = 2 * MIB


class Hits(RunningTest):
    def setUp(self):
        super().setUp()
        # The checkout may be closed to other users.
        self.command = [shutil.copy("tests/services/service", self.scratch), HEAP_MIB, HOT_PERCENT, 4]
        self.enterContext(mock.patch.dict(os.environ, FARHEAP_HOST=str(self.scratch / "host")))

    def host(self):
        self.start(FARHEAP, "host", "--socket", self.scratch / "host", "--group=nogroup").expect("listening")

    def assert_hot_pages_stay(self, job, most=0.05):
        wait_until(lambda: job.local_bytes() < SMALL_MIB * MIB + OUTSIDE, "the budget to hold", 120)
        seen = status(job.ask("sweep").pid)
        self.assertEqual(seen["hit_source"], SOURCE)
        self.assertGreater(seen["pages_written"], ((HEAP_MIB - SMALL_MIB) * MIB - OUTSIDE) // 4096)
        self.assertLess(seen["pages_fetched"], HOT_PAGES * most)
        job.finish()

    def shrink_when_cold_pages_are_known(self, job):
        def knows_them():
            return len(status(job.ask("sweep").pid)["smaller_miss_curve"]) >= 4

        wait_until(knows_them, "the looks", 120)
        self.assertEqual(farheap("resize", job.pid, f"--local={SMALL_MIB}M").returncode, 0)
        self.assert_hot_pages_stay(job)

    def test_roots_job_reads_them_itself(self):
        job = self.job("--local 64M", *self.command).expect("ready").ask("load 1")
        self.shrink_when_cold_pages_are_known(job)

    def test_an_ordinary_users_job_gets_them_from_the_service(self):
        self.host()
        shutil.copytree(DIST, self.scratch / "dist")
        job = self.start(*NOBODY, self.scratch / "dist/bin/farheap", "run", "--local=64M", "--", *self.command)
        self.shrink_when_cold_pages_are_known(job.expect("ready").ask("load 1"))

    def test_attach_takes_the_cold_pages_first(self):
        # Each scan of khugepaged would join half of this small heap into huge pages again, which hide the cold ones.
        pause = Path("/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs")
        self.addCleanup(pause.write_text, pause.read_text())
        pause.write_text("600000")
        self.host()
        self.reader(os.getuid())
        process = self.start(*self.command).expect("ready").ask("load 1")
        self.assertEqual(farheap("attach", process.pid, f"--local={SMALL_MIB}M").returncode, 0)
        # Without ages, nearly half of the hot pages would leave.
        self.assert_hot_pages_stay(process, 0.2)

    def test_a_limit_on_stalls_takes_the_cold_pages(self):
        self.assert_hot_pages_stay(
            self.job("--local 64M --max-stall 5%", *self.command).expect("ready").ask("load 1"), 0.2
        )

    def reader(self, user):
        """A socket on which the service reads hits for this user."""
        os.seteuid(user)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
            try:
                caller.connect(str(self.scratch / "host"))
            finally:
                os.seteuid(0)
            caller.send(struct.pack("I", 10).ljust(512, b"\0"))
            reader = self.enterContext(socket.socket(fileno=socket.recv_fds(caller, 512, 1)[1][0]))
        reader.recv(16384)
        return reader

    def test_the_service_tells_nothing_of_another_users_process(self):
        def known_pages(process):
            lines = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
            ranges = [[int(end, 16) for end in line.split()[0].split("-")] for line in lines]
            heap = next(begin for begin, end in ranges if end - begin >= HEAP_MIB * MIB)
            socket.send_fds(reader, [array.array("Q", [heap // 4096, 4096])], [os.pidfd_open(process.pid)])
            return sum(map(bool, reader.recv(16384)[16:]))

        self.host()
        groups = os.getgroups()
        os.setgroups([65534])
        self.addCleanup(os.setgroups, groups)
        reader = self.reader(65534)
        own, others = (self.start(*user, *self.command).expect("ready") for user in (NOBODY, []))
        time.sleep(1)
        self.assertGreater(known_pages(own), 0)
        self.assertEqual(known_pages(others), 0)


if __name__ == "__main__":
    if not os.environ.get("FARHEAP_TEST_VM"):
        skip("it loads a hook into the kernel, so it runs only in the test VM")
    unittest.main(verbosity=2)
