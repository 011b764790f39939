#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""The host service, and budgets that find themselves."""

import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import time
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

from tests.support.harness import (
    DIST,
    FARHEAP,
    MIB,
    RUN_FLAGS,
    Memserver,
    farheap,
    may_trace,
    require_userfaultfd,
    status,
    wait_until,
)
from tests.support.running import RunningTest

HOT_SET, WORKERS = (str(Path("tests", name).resolve()) for name in ("host/hot_set", "trees/workers"))
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# A process has its stacks, static data and staging area outside the budget.
OUTSIDE = 2 * MIB


class HostTest(RunningTest):
    def setUp(self):
        super().setUp()
        self.path = self.scratch / "host"
        self.enterContext(mock.patch.dict(os.environ, FARHEAP_HOST=str(self.path)))

    def host(self, *flags):
        return self.start(FARHEAP, "host", "--socket", self.path, *flags).expect("listening")

    def hot_set(self, flags, mib):
        return self.job(flags, HOT_SET, mib).expect("ready")

    def wait_until_calm(self, job, check=lambda: None):
        """Waits for a second in which the job hardly misses."""

        def calm():
            before = status(job.pid)["demand_misses"]
            for _ in range(10):
                time.sleep(0.1)
                check()
            return status(job.pid)["demand_misses"] - before < 100

        wait_until(calm, "the misses to end", 90)

    def assert_within(self, jobs, mib):
        self.assertLess(min(sum(job.local_bytes() for job in jobs) for _ in range(3)), mib * MIB + len(jobs) * OUTSIDE)


class Pools(HostTest):
    def test_a_busy_job_gets_the_memory_of_an_idle_one(self):
        self.host("--pool=work=64M")
        jobs = [self.hot_set("--pool work --min 8M", 48) for _ in range(2)]
        for busy, idle in jobs, reversed(jobs):
            idle.ask(0)
            busy.ask(40)
            self.wait_until_calm(busy, lambda: self.assert_within(jobs, 64))
            self.assertGreaterEqual(status(idle.pid)["budget_bytes"], 8 * MIB)
        seen = status(jobs[0].pid)
        self.assertEqual((seen["pool"], seen["budget_mode"]), ("work", "pool"))
        self.assertGreater(min(seen["pages_written"], seen["pages_fetched"]), 0)
        for job in jobs:
            job.finish()

    def test_a_stopped_job_keeps_its_memory_across_a_restart_and_blocks_nobody(self):
        service = self.host("--pool=work=64M")
        stopped = self.hot_set("--pool work", 32)
        idle = self.hot_set("--pool work", 32)
        stopped.ask(30)
        self.wait_until_calm(stopped)
        pager = status(stopped.pid)["pager_pid"]
        self.addCleanup(os.kill, pager, signal.SIGCONT)
        for pid in stopped.pid, pager:
            os.kill(pid, signal.SIGSTOP)
        service.kill()
        self.host("--pool=work=64M")
        late = self.hot_set("--pool work", 32).ask(10)
        for _ in range(30):
            time.sleep(0.1)
            self.assert_within([stopped, idle, late], 64)
        os.kill(pager, signal.SIGCONT)
        self.wait_until_calm(late)

    def test_jobs_outlive_the_service_and_join_the_next(self):
        service = self.host("--pool=work=64M")
        job = self.hot_set("--pool work", 80).ask(80)
        service.kill()
        wait_until(job.log.read_text, "the warning")
        self.assertGreater(status(job.pid)["budget_bytes"], 48 * MIB)
        self.host("--pool=work=16M")
        wait_until(lambda: job.local_bytes() < 16 * MIB + OUTSIDE, "the smaller pool to hold")
        job.finish()
        wait_until(lambda: status("--pools")[0]["jobs"] == 0, "the job to leave")

    def test_a_job_that_cannot_join_is_told_why(self):
        def refusal(*flags):
            result = farheap("run", *flags, *RUN_FLAGS, "--", "true")
            self.assertEqual(result.returncode, 125)
            return result.stderr

        self.assertIn("cannot reach the host service", refusal("--pool=work"))
        self.host("--pool=work=64M")
        self.assertIn("use one of: work", refusal("--pool=play"))
        self.assertIn("lower a --min", refusal("--pool=work", "--min=65M"))
        self.assertIn("give only one", refusal("--pool=work", "--local=8M"))
        self.assertIn("has no effect", refusal("--local=8M", "--weight=2"))

    def test_status_and_metrics_show_jobs_pools_and_the_ram_saved(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = "127.0.0.1:%d" % free.getsockname()[1]
        self.host("--pool=work=20M", "--metrics", address)
        server = self.enterContext(Memserver("tcp://127.0.0.1:0", "--capacity=128M"))
        pooled = self.hot_set(f"--pool work --server {server.url}", 64)
        alone = self.hot_set("--local 32M", 16)
        seen = status(pooled.pid)
        self.assertIn((seen["saved_bytes"] + seen["pager_bytes"]) // MIB, range(44, 64))
        self.assertIsNone(status(alone.pid)["pool"])
        for command in "status", "top":
            self.assertRegex(farheap(command).stdout, r"(?s)POOL +SIZE.*\nwork +20 MiB.*These jobs save")
        text = urllib.request.urlopen(f"http://{address}/metrics").read().decode()
        self.assertIn('farheap_pool_size_bytes{pool="work"} 20971520\n', text)
        for job, pool in (pooled, "work"), (alone, ""):
            labels = f'pid="{job.pid}",uid="{os.getuid()}",program="hot_set",pool="{pool}"'
            self.assertIn(f'farheap_local_bytes{{{labels},cgroup="{seen["cgroup"]}"}} ', text)
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


class Lending(HostTest):
    def setUp(self):
        super().setUp()
        if not may_trace():
            self.skipTest("the service needs CAP_SYS_PTRACE")
        # The checkout may be closed to other users.
        shutil.copytree(DIST, self.scratch / "dist")
        self.run_as_nobody = [*NOBODY, self.scratch / "dist/bin/farheap", "run", *RUN_FLAGS]
        self.workers = shutil.copy(WORKERS, self.scratch)

    def test_an_ordinary_users_fork_fetches_nothing(self):
        self.host("--group=nogroup")
        job = self.start(*self.run_as_nobody, "--local=16M", "--", self.workers, 64, 2, "sleep").expect("ready")
        seen = status(job.pid)
        self.assertGreater(seen["pages_written"], 10000)
        self.assertLess(seen["pages_fetched"], 1000)
        self.assertRegex(Path(f"/proc/{job.pid}/status").read_text(), r"CapPrm:\s+0+\n")
        job.finish()
        self.assertEqual(job.log.read_text(), "")

    def test_a_stopped_service_holds_up_no_page(self):
        service = self.host("--group=nogroup")
        script = f"echo ready; read line; exec {self.workers} 32 1 sleep"
        job = self.start(*self.run_as_nobody, "--local=8M", "--", "sh", "-c", script).expect("ready")
        os.kill(service.pid, signal.SIGSTOP)
        job.popen.stdin.write(b"\n")
        job.expect("ready")
        detach = subprocess.run([FARHEAP, "detach", str(job.pid)], capture_output=True, text=True, check=False)
        self.assertIn("continue or restart the service", detach.stderr)
        job.finish()
        self.assertEqual(job.log.read_text().count("whole heap must fit"), 1)

    def test_a_user_outside_the_group_is_refused(self):
        self.host("--group=root", "--pool=work=64M")
        job = self.start(*self.run_as_nobody, "--pool=work", "--", "true")
        self.assertEqual(job.popen.wait(30), 125)
        self.assertIn("admits only root and the group 'root'", job.log.read_text())

    def test_bad_requests_harm_nobody(self):
        self.host("--pool=work=64M")
        job = self.hot_set("--pool work", 16)
        enable_forks = struct.pack("I", 2).ljust(512, b"\0")
        with open(os.devnull) as file:
            for request, reason in (enable_forks, b"not a userfaultfd"), (b"\xff" * 512, b"not know"), (b"x", b""):
                with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
                    caller.connect(str(self.path))
                    socket.send_fds(caller, [request], [file.fileno()])
                    self.assertIn(reason, caller.recv(512))
        self.assertEqual(status("--pools")[0]["jobs"], 1)
        job.finish()


class Settings(HostTest):
    def test_a_file_is_read_however_it_was_saved(self):
        file = self.scratch / "host.conf"
        shipped = Path("packaging/system/host.conf").read_text().replace("= farheap", "= root")
        file.write_text(f'\ufeff{shipped}\tPool = "a=8M"  # first\npool b = 0.5G', newline="\r\n")
        self.host("--config", file)
        pools = [(pool["name"], pool["size_bytes"] // MIB) for pool in status("--pools")]
        self.assertEqual(pools, [("a", 8), ("b", 512)])

    def test_a_mistake_is_named_by_its_line(self):
        file = self.scratch / "host.conf"
        rules = "unit = --local 8M", "unit = a --local 8M", "unit = a --server tcp://b", "cgroup = /a --lcoal 8M"
        pools = "pol = a=8M", "pool = a", "pool = a=1K", "pool = ok=8M", "pool"
        for line in *pools, *rules, "group = no-such", "metrics = x":
            file.write_text(f"# comment\npool = ok=8M\n{line}\n")
            result = farheap("host", "--socket", self.path, "--config", file)
            self.assertEqual(result.returncode, 125)
            self.assertIn("host.conf, line 3: ", result.stderr)

    def test_a_second_service_and_a_file_in_the_way_are_refused(self):
        self.path.write_text("mine")
        self.assertIn("not a socket", farheap("host", "--socket", self.path).stderr)
        self.path.unlink()
        self.host()
        self.assertIn("already", farheap("host", "--socket", self.path).stderr)


class MaxStall(HostTest):
    def test_cold_memory_leaves_and_a_larger_hot_set_comes_back(self):
        job = self.hot_set("--local 64M --max-stall 5%", 56).ask(8)
        wait_until(lambda: job.local_bytes() < 32 * MIB, "the cold memory to leave", 200)
        # A budget is listed once the job has had it for a second.
        wait_until(lambda: any(old["budget_bytes"] < 40 * MIB for old in status(job.pid)["budget_history"]), "that")
        job.ask(48)
        wait_until(lambda: job.local_bytes() > 46 * MIB, "the budget to grow", 60)
        self.assertEqual(status(job.pid)["budget_mode"], "stall")
        self.assertIn("Smaller budgets (measured", farheap("status", job.pid).stdout)
        job.finish()


class Scale(HostTest):
    def test_two_hundred_jobs_keep_to_their_pool(self):
        service = self.host("--pool=work=1600M")
        server = self.enterContext(Memserver("tcp://127.0.0.1:0", "--capacity=6G"))
        jobs = [self.hot_set(f"--pool work --server {server.url}", 16) for _ in range(200)]

        def used():
            return int(Path(f"/proc/{service.pid}/schedstat").read_text().split()[0]) / 1e9

        before, began, busy = used(), time.monotonic(), []
        while time.monotonic() < began + 30:
            for job in busy:
                job.ask(0)
            busy = [job.ask(16) for job in random.sample(jobs, 3)]
            time.sleep(1)
            self.assertLessEqual(status("--pools")[0]["granted_bytes"], 1600 * MIB)
            self.assertLessEqual(sum(job["local_bytes"] for job in status() if job.get("pool")), 1600 * MIB)
        print(f"the service took {100 * (used() - before) / (time.monotonic() - began):.2f}% of a core")
        for job in jobs:
            job.finish()

    def test_killing_the_service_a_hundred_times_harms_no_job(self):
        service = self.host("--pool=work=96M")
        jobs = [self.hot_set("--pool work", 48) for _ in range(3)]
        for _ in range(100):
            random.choice(jobs).ask(random.choice([0, 20, 48]))
            time.sleep(random.random())
            service.kill()
            service = self.host("--pool=work=96M")
            self.assert_within(jobs, 96)
        for job in jobs:
            self.assertGreater(status(job.pid)["pages_fetched"], 0)
            job.finish()


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
