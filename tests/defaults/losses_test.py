#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""With default flags, no ordinary event or slip costs a job, a file or the truth of a figure."""

import json
import os
import select
import signal
import subprocess
import unittest
from pathlib import Path

from tests.support.harness import (
    FARHEAP,
    KERNEL_SEES_PINNING,
    MIB,
    RUN_FLAGS,
    Memserver,
    farheap,
    require_userfaultfd,
    status,
    wait_until,
)
from tests.support.running import RunningTest

HOLD = str(Path("tests/attach/hold").resolve())
RUN = [FARHEAP, "run", *RUN_FLAGS, "--local=8M"]


def run(*words, **options):
    options = {"capture_output": True, "stdin": subprocess.DEVNULL, **options}
    return subprocess.run([*RUN, *map(str, words)], text=True, timeout=60, check=False, **options)


class Jobs(RunningTest):
    def test_a_pager_that_is_told_to_end_brings_an_attached_process_home(self):
        self.need_tracing()
        if not KERNEL_SEES_PINNING:
            self.skipTest("attaching needs Linux 6.8")
        process = self.start(HOLD, 32).expect("ready")
        self.assertEqual(farheap("attach", process.pid, "--local=8M").returncode, 0)
        wait_until(lambda: process.local_bytes() < 12 * MIB, "the pages to leave")
        pager = os.pidfd_open(status(process.pid)["pager_pid"])
        self.addCleanup(os.close, pager)
        signal.pidfd_send_signal(pager, signal.SIGTERM)
        self.assertTrue(select.select([pager], [], [], 60)[0])
        self.assertGreater(process.local_bytes(), 32 * MIB)
        process.ask().finish()

    def test_a_job_takes_another_server_only_when_it_has_to(self):
        servers = [self.enterContext(Memserver("tcp://127.0.0.1:0", "--capacity=48M")) for _ in range(3)]
        for mib, needed in (32, 1), (72, 2):
            job = self.start(*RUN, "--server", " ".join(server.url for server in servers), HOLD, mib).expect("ready")
            job.ask()
            self.assertEqual(sum(each["granted_bytes"] > 0 for each in status(job.pid)["servers"]), needed)
            job.finish()
            wait_until(lambda: not any(status(server.url)["used_bytes"] for server in servers), "the memory to be free")

    def test_the_file_of_a_detached_job_lasts_as_long_as_its_processes(self):
        job = self.job("--local 8M", HOLD, 32).expect("ready")
        name = Path(f"/proc/{job.pid}/environ").read_text().partition("FARHEAP_JOB=")[2][:16]
        file = Path(f"/dev/shm/.farheap-{name}.detached")
        self.assertEqual(farheap("detach", job.pid).returncode, 0)
        run("true")
        self.assertTrue(file.exists())
        job.finish()
        run("true")
        self.assertFalse(file.exists())


class Statistics(RunningTest):
    def test_the_file_is_there_when_the_command_has_ended(self):
        stats = self.scratch / "stats"
        for command in [HOLD, 32], ["true"], ["sh", "-c", f"{HOLD} 32; :"]:
            for _ in range(5):
                with subprocess.Popen([*RUN, f"--stats={stats}", *map(str, command)], stdin=-3, stdout=-3) as job:
                    job.wait()
                    seen = json.loads(stats.read_text())
                self.assertEqual((seen["pid"], seen["pages_written"] > 0), (job.pid, command != ["true"]))

    def test_an_earlier_file_is_gone_at_once_and_its_link_and_mode_stay(self):
        target, link = self.scratch / "target", self.scratch / "link"
        target.write_text("earlier")
        target.chmod(0o600)
        link.symlink_to("target")
        job = self.job(f"--local 8M --stats {link}", HOLD, 32).expect("ready")
        self.assertFalse(target.exists())
        job.finish()
        self.assertEqual((link.is_symlink(), target.stat().st_mode & 0o777), (True, 0o600))
        self.assertEqual(json.loads(link.read_text())["pid"], job.pid)

    def test_a_link_to_a_descriptor_is_written_once_after_the_output(self):
        link, output = self.scratch / "stdout", self.scratch / "output"
        link.symlink_to("/proc/self/fd/1")
        with output.open("w") as file:
            run(f"--stats={link}", HOLD, 32, capture_output=False, stdout=file, stderr=subprocess.PIPE)
        wait_until(lambda: output.read_text().endswith("}\n"), "the statistics")
        for text in output.read_text(), run(f"--stats={link}", HOLD, 32).stdout:
            ready, ok, report = text.splitlines()
            self.assertEqual((ready, ok, json.loads(report)["pages_written"] > 0), ("ready", "ok", True))
        self.assertTrue(link.is_symlink())


class Slips(RunningTest):
    def assert_refused(self, result, pattern):
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, rf"\Afarheap: .*{pattern}.*\n\Z")

    def test_a_misspelt_variable_is_refused_with_the_right_name(self):
        for wrong, right in ("ENCRYPTION", "ENCRYPT"), ("REDUNDENCY", "REDUNDANCY"), ("REPLICAS", "REDUNDANCY"):
            result = run("true", env=os.environ | {f"FARHEAP_{wrong}": "1"})
            self.assert_refused(result, rf"did you mean FARHEAP_{right}\?")

    def test_the_variables_of_a_kubernetes_service_are_left_alone(self):
        names = ["FARHEAP_SERVER_SERVICE_HOST", "FARHEAP_SERVER_PORT", "FARHEAP_PORT_7470_TCP_ADDR"]
        result = run("true", env=os.environ | dict.fromkeys(names, "10.0.0.1"))
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_a_key_needs_a_server(self):
        key = self.scratch / "key"
        key.touch(0o600)
        key.write_bytes(os.urandom(32))
        self.assert_refused(run("--key-file", key, "true"), "no server.*sudo")

    def test_messages_name_the_real_cause(self):
        os.mkfifo(self.scratch / "fifo")
        self.assert_refused(run("--log", self.scratch / "fifo", "true"), "FIFO that nobody reads")
        self.assert_refused(run("--local", "4", "GB", "--", "true"), "write --local 4GB")
        self.assert_refused(run("--server", "tcp://127.0.0.1:1  # note", "true"), "ends in a comment")
        self.assert_refused(run("--encrypt", "--no-encrypt", "true"), "opposites")
        self.assert_refused(farheap("host", "--socket", self.scratch / "host", "--pool", "work=1,5G"), "comma")


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
