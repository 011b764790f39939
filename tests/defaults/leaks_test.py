#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""With default flags, nobody gets at a job's pages or rights who could not before."""

import os
import subprocess
import unittest
from pathlib import Path

from tests.support.harness import DIST, FARHEAP, MIB, RUN_FLAGS, Memserver, require_userfaultfd, status
from tests.support.running import RunningTest

SECRET = str(Path("tests/defaults/secret").resolve())
WORD = b"TOP SECRET WORD"


def words_in_memory(pid):
    count = 0
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            begin, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and MIB < end - begin <= 64 * MIB:
                count += os.pread(memory.fileno(), end - begin, begin).count(WORD)
    return count


def descriptors(pid):
    return Path(f"/proc/{pid}/fd").iterdir()


@unittest.skipUnless(os.geteuid() == 0, "only root can look into other processes")
class Leaks(RunningTest):
    def paged(self, flags, **options):
        job = self.job(f"--local 8M {flags}", SECRET, **options).expect("ready").ask()
        self.assertLess(job.local_bytes(), 12 * MIB)
        self.assertGreater(status(job.pid)["pages_fetched"], 0)
        return job

    def test_a_server_on_the_network_gets_clear_text_only_on_request(self):
        for flags, variables, clear in (
            ("", {}, False),
            ("", {"FARHEAP_ENCRYPT": "0"}, False),
            ("--encrypt", {"FARHEAP_NO_ENCRYPT": "1"}, False),
            ("--no-encrypt", {"FARHEAP_ENCRYPT": "1"}, True),
        ):
            with self.subTest(flags=flags, **variables), Memserver("tcp://127.0.0.1:0", "--capacity=64M") as server:
                job = self.paged(f"--server {server.url} {flags}", env=os.environ | variables)
                self.assertEqual(words_in_memory(server.process.pid) > 0, clear)
                job.finish()

    def test_a_spill_file_is_encrypted(self):
        server = self.enterContext(Memserver(f"shm://{self.scratch}/socket", "--capacity=4M"))
        job = self.paged(f"--server {server.url} --spill-dir {self.scratch}")
        pager = status(job.pid)["pager_pid"]
        (spilled,) = (fd.read_bytes() for fd in descriptors(pager) if os.readlink(fd).startswith(f"{self.scratch}/#"))
        self.assertGreater(len(spilled), 16 * MIB)
        self.assertNotIn(WORD, spilled)

    def test_the_programs_user_cannot_read_its_pager_or_its_private_server(self):
        subprocess.run(["cp", "-rL", DIST, SECRET, self.scratch], check=True)
        host = self.scratch / "host"
        self.start(FARHEAP, "host", "--socket", host, "--group", "nogroup").expect("listening")
        nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
        run = [self.scratch / DIST.name / "bin/farheap", "run", *RUN_FLAGS, "--local=8M", f"--host={host}"]
        # The pager may not examine this process, and would keep its pages local while another test mounts FUSE.
        job = self.start(*run, "--assume-no-refused-facilities", self.scratch / "secret", **nobody)
        job.expect("ready").ask()
        seen = status(job.pid)
        self.assertGreater(seen["pages_fetched"], 0)
        pager = seen["pager_pid"]
        own = [pager, *subprocess.check_output(["pgrep", "-P", str(pager)], text=True).split()]
        self.assertEqual(len(own), 3)
        for pid in own:
            opened = subprocess.run(["head", "-c0", f"/proc/{pid}/mem"], capture_output=True, check=False, **nobody)
            self.assertIn(b"Permission denied", opened.stderr, Path(f"/proc/{pid}/comm").read_text())

    def test_the_agent_keeps_no_capability(self):
        threads = list(Path(f"/proc/{self.paged('').pid}/task").iterdir())
        self.assertEqual(len(threads), 2)
        for thread in threads:
            self.assertRegex((thread / "status").read_text(), r"CapPrm:\t0+\n")


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
