#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Whole services and containers, with figures that the kernel confirms."""

import os
import shutil
import signal
import socket
import time
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

from tests.support.harness import (
    DIST,
    FARHEAP,
    KERNEL_SEES_PINNING,
    MIB,
    Memserver,
    farheap,
    kernel_bytes,
    skip,
    status,
    wait_until,
)
from tests.support.running import RunningTest

FLOOD, PREFORK, SHARE = (str(Path("tests/fleet", name).resolve()) for name in ("flood", "prefork", "share"))
CONTAINER = ["unshare", "--net", "--mount", "--pid", "--ipc", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
             'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]


def as_user(uid, gid=65534):
    return ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class FleetTest(RunningTest):
    def setUp(self):
        super().setUp()
        self.path = self.scratch / "host"
        self.enterContext(mock.patch.dict(os.environ, FARHEAP_HOST=str(self.path)))

    def server(self):
        return self.enterContext(Memserver("tcp://127.0.0.1:0", "--capacity=512M")).url

    def host(self, *flags):
        return self.start(FARHEAP, "host", "--socket", self.path, *flags).expect("listening")

    def succeed(self, *words):
        result = farheap(*words)
        # A command shows its progress if it happens to take long.
        messages = [line for line in result.stderr.splitlines() if not line.startswith("farheap: fetching pages: ")]
        self.assertEqual((result.returncode, messages), (0, []))
        return result.stdout

    def for_other_users(self, *programs):
        """The checkout may be closed to them."""
        shutil.copytree(DIST, self.scratch / "dist")
        return self.scratch / "dist/bin/farheap", *(shutil.copy(program, self.scratch) for program in programs)

    def settles(self, measure, mib, within=4):
        """Waits until the figure is that near, twice in a row."""
        seen = [None, None]

        def near():
            time.sleep(0.2)
            seen.append(measure() / MIB)
            return all(each is not None and abs(each - mib) <= within for each in seen[-2:])

        try:
            wait_until(near, "the figure")
        except TimeoutError:
            self.fail(f"{seen[-1]:.1f} MiB is not {mib}")

    def assert_kernel_confirms(self, job, native_bytes):
        def error_in_use():
            seen = status(job.pid)
            return seen["local_bytes"] + seen["pending_bytes"] + seen["outside_bytes"] - job.local_bytes()

        def error_in_saving():
            seen = status(job.pid)
            pager = kernel_bytes(seen["pager_pid"], "VmRSS", "status")
            return seen["saved_bytes"] - max(native_bytes - job.local_bytes() - pager, 0)

        self.settles(error_in_use, 0)
        self.settles(error_in_saving, 0)


class Figures(FleetTest):
    def test_pages_that_workers_outside_the_job_keep_are_no_saving(self):
        service = self.start(PREFORK, 96, 2).expect("ready")
        self.assertIn("use --tree", self.succeed("attach", service.pid, "--local=8M", "--server", self.server()))
        wait_until(lambda: status(service.pid)["pages_written"] > 80 * 256, "the pages to leave")
        time.sleep(1)
        self.assertEqual(status(service.pid)["saved_bytes"], 0)
        for worker in children(service.pid):
            os.kill(worker, signal.SIGKILL)
        self.assert_kernel_confirms(service, 96 * MIB)

    def test_relatives_in_two_jobs_do_not_both_count_a_page_as_saved(self):
        service, url = self.start(PREFORK, 96, 1).expect("ready"), self.server()
        pids = [service.pid, *children(service.pid)]
        for pid in pids:
            self.succeed("attach", pid, "--local=8M", "--server", url)
        wait_until(lambda: all(status(pid)["pages_written"] > 80 * 256 for pid in pids), "the pages to leave")
        time.sleep(2)
        self.assertLess(sum(status(pid)["saved_bytes"] for pid in pids), 96 * MIB)
        service.ask().finish()

    def test_a_worker_that_joins_late_counts_once_and_takes_from_the_saving(self):
        service = self.start(PREFORK, 96, 2).expect("ready")
        late = children(service.pid)[1]
        os.kill(late, signal.SIGSTOP)
        result = farheap("attach", service.pid, "--tree", "--local=48M", "--server", self.server())
        self.assertEqual(result.returncode, 0)
        wait_until(lambda: status(service.pid)["pages_written"] > 40 * 256, "the pages to leave")
        self.assert_kernel_confirms(service, 96 * MIB)
        os.kill(late, signal.SIGCONT)
        wait_until(lambda: late in status(service.pid)["pids"], "the worker to join")
        self.settles(service.local_bytes, 48)
        self.settles(lambda: max(status(service.pid)["saved_bytes"] - 48 * MIB, 0), 0)
        service.ask().finish()

    def test_pages_that_are_alike_each_count_as_saved(self):
        job = self.job(f"--local 16M --server {self.server()}", PREFORK, 96, 2, "same").expect("ready").ask()
        self.assert_kernel_confirms(job, 96 * MIB)

    def test_shared_memory_of_each_kind_counts_once_whoever_touched_it(self):
        file = Path(f"/dev/shm/farheap-test-{os.getpid()}")
        self.addCleanup(file.unlink, missing_ok=True)
        program, share = self.for_other_users(SHARE)
        self.host("--group=nogroup")
        for user in [], as_user(65534):
            for kind in "anonymous", "memfd", "unmapped", "sysv", "file":
                with self.subTest(kind=kind, user=user):
                    file.unlink(missing_ok=True)
                    job = self.start(*user, program, "run", "--local=8M", "--", share, 64, kind, file).expect("ready")
                    self.settles(lambda: status(job.pid)["outside_bytes"], 64, within=2)
                    self.assertNotIn("fits its budget", farheap("status", job.pid).stdout)
                    job.kill()


class Trees(FleetTest):
    def test_what_workers_share_is_stored_once_and_leaves_all_of_them(self):
        service = self.start(PREFORK, 96, 3).expect("ready")
        self.succeed("attach", service.pid, "--tree", "--local=16M", "--server", self.server())
        self.settles(service.local_bytes, 16)
        seen = status(service.pid)
        self.assertEqual((sorted(seen["pids"]), seen["scope"]), (sorted([service.pid, *children(service.pid)]), "tree"))
        self.assertLess(seen["remote_bytes"], 100 * MIB)
        self.assert_kernel_confirms(service, 96 * MIB)
        service.ask().ask("write")
        self.settles(service.local_bytes, 16)
        self.assertGreater(status(service.pid)["pages_fetched"], 0)
        self.succeed("detach", service.pid)
        service.ask().finish()

    def test_shared_pages_count_once_until_they_are_written(self):
        service = self.start(PREFORK, 64, 3).expect("ready")
        self.succeed("attach", service.pid, "--tree", "--local=100M", "--server", self.server())
        self.settles(lambda: status(service.pid)["local_bytes"], 64)
        self.assertEqual(status(service.pid)["pages_evicted"], 0)
        service.ask("write")
        wait_until(lambda: service.local_bytes() < 104 * MIB, "the budget to hold")
        self.assertGreater(status(service.pid)["pages_written"], 0)
        service.ask().finish()

    def test_a_worker_that_is_refused_is_named_and_the_rest_are_paged(self):
        service = self.start(PREFORK, 64, 2, "refused").expect("ready")
        refused, other = children(service.pid)
        result = farheap("attach", service.pid, "--tree", "--local=8M", "--server", self.server())
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, rf"\Afarheap: process {refused} \(prefork\) is not paged: .*page tables.*\n\Z")
        self.settles(lambda: kernel_bytes(other, "Anonymous"), 4, within=6)
        self.assert_kernel_confirms(service, 64 * MIB)
        service.ask().finish()

    def test_the_subject_must_be_one_that_exists(self):
        for words, code, message in [
            ([], 125, "give the process's PID"),
            ([os.getpid(), "--unit=a"], 125, "give the process's PID"),
            (["--cgroup=/a", "--tree"], 125, "give the process's PID"),
            (["--cgroup=/no/such"], 1, "there is no cgroup '/no/such'"),
            (["--cgroup=/"], 1, "has every process"),
            (["--unit=no-such"], 1, "no unit 'no-such' is running"),
        ]:
            result = farheap("attach", *words, "--local=8M")
            self.assertEqual(result.returncode, code)
            self.assertIn(message, result.stderr)


class Containers(FleetTest):
    def scrape(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = "127.0.0.1:%d" % free.getsockname()[1]
        self.host("--metrics", address)
        return urllib.request.urlopen(f"http://{address}/metrics").read().decode()

    def test_a_container_without_a_network_is_attached_from_the_host(self):
        container = self.start(*CONTAINER, PREFORK, 64, 2).expect("ready")
        [first] = children(container.pid)
        self.succeed("attach", first, "--tree", "--local=16M", "--server", self.server())
        self.settles(container.local_bytes, 16)
        container.ask("write")
        seen = status(first)
        self.assertEqual(len(seen["pids"]), 3)
        self.assertGreater(min(seen["pages_written"], seen["pages_fetched"]), 0)
        self.assertNotIn("farheap-agents", "".join(line for line in open(f"/proc/{first}/net/unix") if "10000" in line))
        container.finish()

    def test_a_job_inside_a_container_shows_with_the_hosts_numbers(self):
        container = self.start(*CONTAINER, FARHEAP, "run", "--local=16M", "--", PREFORK, 32, 1).expect("ready")
        [first] = children(container.pid)
        [seen] = [job for job in status() if job["pid"] == first]
        self.assertIn(first, seen["pids"])
        self.assertEqual(Path(f"/proc/{seen['pager_pid']}/comm").read_text(), "farheap-pager\n")
        self.assertIn(f":{seen['cgroup']}\n", Path(f"/proc/{first}/cgroup").read_text())
        self.assertRegex(farheap("top").stdout, rf"\b{first}\b")
        self.assertRegex(self.scrape(), rf'farheap_local_bytes{{pid="{first}".*cgroup="{seen["cgroup"]}"}}')
        self.succeed("resize", first, "--local=8M")
        container.ask().finish()


class Resizing(FleetTest):
    def pools(self):
        return {pool["name"]: pool["jobs"] for pool in status("--pools") if ":" not in pool["name"]}

    def test_each_term_changes_while_the_job_runs(self):
        self.host("--pool=small=16M", "--pool=large=48M")
        job = self.job("--local 32M", PREFORK, 64, 0).expect("ready")
        for flags, mode, most, pools in [
            ("--max-stall=5% --min=24M", "stall", 32, (0, 0)),
            ("--local=40M --min=8M", "stall", 40, (0, 0)),
            ("--pool=small", "pool", 16, (1, 0)),
            ("--weight=3 --max-stall=off", "pool", 16, (1, 0)),
            ("--pool=large --min=40M", "pool", 48, (0, 1)),
            ("--local=auto", "auto", 80, (0, 0)),
            ("--pool=large --max-stall=1%", "pool", 48, (0, 1)),
            ("--local=12M", "fixed", 12, (0, 0)),
        ]:
            with self.subTest(flags=flags):
                self.succeed("resize", job.pid, *flags.split())
                self.assertEqual(status(job.pid)["budget_mode"], mode)
                wait_until(lambda: self.pools() == {"small": pools[0], "large": pools[1]}, "the pools to know")
                job.ask()
                wait_until(lambda: job.local_bytes() < (most + 2) * MIB, "the budget to hold")
                if "40M" in flags and mode == "pool":
                    wait_until(lambda: status(job.pid)["budget_bytes"] >= 40 * MIB, "the minimum")
        self.assertGreater(status(job.pid)["pages_fetched"], 0)
        job.finish()
        self.assertEqual(job.log.read_text(), "")

    def test_a_change_that_is_refused_leaves_the_job_as_it_was(self):
        service = self.host("--pool=work=32M")
        job = self.job("--pool work", PREFORK, 48, 0).expect("ready")
        for flags, message in [
            ("--pool=play", "use one of: work"),
            ("--min=64M", "lower a --min"),
            ("--local=8M --weight=2", "has no effect"),
            ("--local=8M --pool=work", "give only one"),
            ("--local=8M --max-stall=1% --min=9M", "lower it"),
        ]:
            self.assertIn(message, farheap("resize", job.pid, *flags.split()).stderr)
        os.kill(service.pid, signal.SIGSTOP)
        self.assertIn("does not answer", farheap("resize", job.pid, "--weight=2").stderr)
        os.kill(service.pid, signal.SIGCONT)
        time.sleep(2)
        os.kill(service.pid, signal.SIGSTOP)
        self.assertIn("cannot leave the pool", farheap("resize", job.pid, "--local=8M").stderr)
        os.kill(service.pid, signal.SIGCONT)
        time.sleep(2)
        self.assertEqual((status(job.pid)["pool"], self.pools()), ("work", {"work": 1}))
        job.ask().finish()


class Floods(FleetTest):
    def test_jobs_start_while_another_user_floods_the_service(self):
        program, flood, prefork = self.for_other_users(FLOOD, PREFORK)
        self.host("--group=nogroup", "--pool=work=64M")
        for flooder in as_user(65001, 65001), as_user(65001):
            attack = self.start(*flooder, flood, self.path).expect("ready")
            for _ in range(3):
                job = self.start(*as_user(65534), program, "run", "--pool=work", "--", prefork, 16, 1).expect("ready")
                job.finish()
                self.assertEqual(job.log.read_text(), "")
            attack.kill()


if __name__ == "__main__":
    if os.geteuid() != 0 or not KERNEL_SEES_PINNING:
        skip("this takes root, and Linux 6.8")
    unittest.main()
