#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Faults under `farheap run`, with a program that checks every byte."""

import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

from tests.support.harness import (
    FARHEAP,
    RUN_FLAGS,
    Memserver,
    require_userfaultfd,
    scratch_directory,
    wait_for_stats,
    wait_until,
)

CHECKING_JOB = next(path for path in ("tests/store/checking_job", "bazel-bin/tests/store/checking_job")
                    if os.path.exists(path))
RDMA_ADDRESS = os.environ.get("FARHEAP_TEST_RDMA_ADDRESS")
TRANSPORTS = ["shm", "tcp"] + (["rdma"] if RDMA_ADDRESS else [])
HEAP_MIB = 32
WAIT = 240


def status(subject):
    return json.loads(subprocess.check_output([FARHEAP, "status", "--json", str(subject)]))


class Job:
    def __init__(self, stats, servers, flags, mib):
        self.stats = stats
        command = [FARHEAP, "run", *RUN_FLAGS, "--local=4M", f"--stats={stats}", *flags]
        command += [f"--server={server.url}" for server in servers] + ["--", CHECKING_JOB, str(mib)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE, text=True)

    def wait_until_ready(self):
        if self.process.stdout.readline() != "ready\n":
            raise AssertionError(f"the job did not start: {self.process.stderr.read()}")

    def statistic(self, key):
        return status(self.process.pid)[key]

    def make_progress(self):
        goal = self.statistic("pages_written") + 500
        wait_until(lambda: self.statistic("pages_written") > goal, "the job to go on", WAIT)

    def kill(self):
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            pipe.close()


class JobCase(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(scratch_directory()))
        self.names = (self.scratch / str(number) for number in range(1000))

    def servers(self, transport, count, capacity=f"{2 * HEAP_MIB}M"):
        def listen():
            urls = {"shm": f"shm://{next(self.names)}", "tcp": "tcp://127.0.0.1:0", "rdma": f"rdma://{RDMA_ADDRESS}:0"}
            return urls[transport]
        return [self.enterContext(Memserver(listen(), "--capacity", capacity, "--insecure")) for _ in range(count)]

    def start(self, servers, *flags, mib=HEAP_MIB):
        job = Job(next(self.names), servers, flags, mib)
        self.addCleanup(job.kill)
        return job

    def finish(self, job):
        """Check that the job was right and really paged; return what it wrote to stdout and stderr."""
        output, errors = job.process.communicate(timeout=WAIT)
        self.assertEqual(job.process.returncode, 0, output + errors)
        self.assertIn("right", output)
        stats = wait_for_stats(job.stats)
        self.assertGreater(min(stats["pages_written"], stats["pages_fetched"]), 0)
        return output.strip(), errors


class FaultTest(JobCase):
    def lose_twice(self, redundancy, count, at_once):
        for transport in TRANSPORTS:
            with self.subTest(transport):
                servers = self.servers(transport, count)
                job = self.start(servers, "--redundancy", redundancy)
                job.wait_until_ready()
                for _ in range(2):
                    wait_until(lambda: job.statistic("pages_degraded") == 0, "repair", WAIT)
                    servers.sort(key=lambda server: status(server.url)["used_bytes"])
                    for _ in range(at_once):
                        servers.pop().process.kill()
                    wait_until(lambda: sum(server["state"] == "up" for server in job.statistic("servers"))
                               == len(servers), "the job to notice", WAIT)
                    job.make_progress()
                print(f"{redundancy} over {transport}:", self.finish(job)[0])

    def test_two_copies_on_three_servers_lose_one_and_then_another(self):
        self.lose_twice("copies=2", 3, at_once=1)

    def test_four_plus_two_on_eight_servers_lose_two_and_then_two_more(self):
        self.lose_twice("4+2", 8, at_once=2)

    def test_without_redundancy_one_line_names_the_lost_server(self):
        for transport in TRANSPORTS:
            with self.subTest(transport):
                [server] = self.servers(transport, 1)
                job = self.start([server], "--patience=0.5")
                job.wait_until_ready()
                server.process.kill()
                self.assertIn(job.process.wait(WAIT), (74, -signal.SIGKILL))
                [line] = job.process.stderr.read().splitlines()
                self.assertTrue(line.startswith("farheap: ") and server.url in line, line)

    def test_a_server_that_goes_silent_does_not_stop_the_job(self):
        servers = self.servers("tcp", 3)
        job = self.start(servers, "--redundancy=copies=2", "--encrypt")
        job.wait_until_ready()
        servers[0].process.send_signal(signal.SIGSTOP)
        wait_until(lambda: any(server["state"] != "up" for server in job.statistic("servers")), "the job to notice")
        job.make_progress()
        print("copies=2, a silent server:", self.finish(job)[0])

    def test_a_full_server_means_spilling_or_else_one_warning(self):
        for flags, warnings in ((["--spill-dir", str(self.scratch)], 0), ([], 1)):
            with self.subTest(flags):
                job = self.start(self.servers("shm", 1, capacity="8M"), *flags)
                job.wait_until_ready()
                self.assertEqual(len(self.finish(job)[1].splitlines()), warnings)

    def test_a_server_is_drained_under_a_running_job(self):
        servers = self.servers("tcp", 2)
        job = self.start(servers)
        job.wait_until_ready()
        subprocess.run([FARHEAP, "drain", servers[0].url], check=True, timeout=WAIT, capture_output=True)
        servers[0].process.kill()
        job.make_progress()
        self.finish(job)


class CrowdTest(JobCase):
    def test_sixty_four_jobs_share_one_server(self):
        [server] = self.servers("tcp", 1, capacity="1280M")
        began = time.monotonic()
        jobs = [self.start([server], mib=10) for _ in range(64)]
        for job in jobs:
            job.wait_until_ready()
            # Otherwise the jobs that are ready would starve those that are not.
            job.process.send_signal(signal.SIGSTOP)
        self.assertEqual(len([job for job in jobs if job.statistic("remote_bytes") > 0]), 64)
        for job in jobs:
            job.process.stdin.write("stop\n")
            job.process.stdin.flush()
            job.process.send_signal(signal.SIGCONT)
        for job in jobs:
            self.assertEqual(self.finish(job)[1], "")
        wait_until(lambda: status(server.url)["used_bytes"] == 0, "the slabs to come back")
        print(f"64 jobs were right after {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main()
