#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""However a job is stopped or limited, no process reads a wrong byte, and nothing else is harmed."""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import time
import unittest
from pathlib import Path

from tests.paging.jobs import PROGRAMS, SCENARIOS, STOPPED, JobTest, supervisor_of, state, status
from tests.support.harness import (
    FARHEAP,
    KERNEL_SEES_PINNING,
    Memserver,
    may_trace,
    require_userfaultfd,
    wait_for_stats,
    wait_until,
)

WRONG_BYTES = "of pattern"  # What check.h prints.
AS_ROOT = unittest.skipUnless(os.geteuid() == 0, "only a privileged pager follows forks")
IO_URING_SETUP = "425"
IO_URING_SWITCH = Path("/proc/sys/kernel/io_uring_disabled")
WITH_IO_URING = unittest.skipUnless(
    IO_URING_SWITCH.exists() and IO_URING_SWITCH.read_text() == "0\n", "io_uring is turned off, or may be missing"
)


def kill_pager_and_supervisor(job):
    pager = status(job.pid)["pager_pid"]
    for pid in supervisor_of(pager), pager:
        os.kill(pid, signal.SIGKILL)


def kill_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def killing_at(call, number, pid):
    """A command that kills the process just before it makes that system call for the number-th time."""
    return ["strace", f"--trace={call}", f"--inject={call}:signal=KILL:when={number}", f"--attach={pid}"]


def has_ended_or_waits_for_page(pid):
    with contextlib.suppress(OSError):
        return state(pid)[0] == "Z" or "userfault" in Path(f"/proc/{pid}/wchan").read_text()
    return True


def descriptor_flags(pid):
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            yield int(entry.read_text().partition("flags:")[2].split()[0], 8)


def session_of(leader):
    return [entry.name for entry in Path("/proc").glob("[0-9]*") if state(entry.name)[3:4] == [str(leader)]]


class Endings(JobTest):
    def test_killing_the_program_ends_the_pager_and_frees_the_server(self):
        with Memserver("tcp://127.0.0.1:0", "--capacity", "128M") as server:
            job = self.hold(flags=["--server", server.url])
            pager = status(job.pid)["pager_pid"]
            supervisor = supervisor_of(pager)
            job.kill()
            self.assertGreater(wait_for_stats(self.stats)["pages_written"], 0)
            wait_until(lambda: state(pager)[0] == state(supervisor)[0] == "Z", "the pager and the supervisor to end")
            wait_until(lambda: status(server.url)["used_bytes"] == 0, "the server's memory to be released")

    def test_killing_the_pager_as_the_oom_killer_would_stops_the_program(self):
        job = self.hold()
        os.kill(status(job.pid)["pager_pid"], signal.SIGKILL)
        self.assert_stopped(job, "the pager .* died")
        self.assertGreater(wait_for_stats(self.stats)["pages_written"], 0)

    @AS_ROOT
    def test_killing_the_pager_stops_a_child_that_has_no_agent(self):
        job = self.hold("hold_in_raw_child")
        os.kill(status(job.pid)["pager_pid"], signal.SIGKILL)
        self.assert_stopped(job, "the pager .* died")

    def test_killing_the_supervisor_too_still_stops_the_program(self):
        job = self.hold()
        pager = status(job.pid)["pager_pid"]
        supervisor = supervisor_of(pager)
        os.kill(supervisor, signal.SIGKILL)
        wait_until(lambda: state(supervisor)[0] == "Z", "the supervisor to end")
        os.kill(pager, signal.SIGKILL)
        self.assert_stopped(job, "the pager and its supervisor died")

    def test_the_pager_outlives_signals_meant_for_the_job(self):
        job = self.hold()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            os.kill(status(job.pid)["pager_pid"], number)
        self.assertEqual(job.communicate(timeout=100), ("ok\n", ""))

    def test_a_late_process_starts_a_pager_of_its_own(self):
        wait_for_first_pager = f'until rm "{self.stats}" 2>/dev/null; do sleep 0.05; done'
        self.pages(self.under_farheap("sh", "-c", f'({wait_for_first_pager}; exec "$0" page) &', SCENARIOS))

    def test_a_stop_during_mapping_calls_completes(self):
        self.scenario("stop_during_events")

    @AS_ROOT
    def test_killing_the_supervisor_too_stops_a_child_that_has_no_agent(self):
        job = self.hold("hold_in_raw_child")
        kill_pager_and_supervisor(job)
        self.assert_stopped(job, "the pager and its supervisor died")

    @AS_ROOT
    def test_killing_both_during_forks_gives_no_wrong_byte(self):
        for _ in range(15):
            command = self.under_farheap(PROGRAMS / "fork_storm", "32")
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
                self.assertEqual(job.stdout.readline(), "ok\n")
                time.sleep(random.random() / 20)
                kill_pager_and_supervisor(job)
                self.assertNotIn(WRONG_BYTES, job.communicate(timeout=100)[1])
                self.assertIn(job.returncode, STOPPED)

    @AS_ROOT
    @unittest.skipUnless(may_trace(), "strace needs CAP_SYS_PTRACE")
    def test_a_child_ends_at_whichever_step_of_joining_both_are_killed(self):
        # The pager makes several of these calls for each child.
        for call, number in itertools.product(("sendmsg", "openat"), range(1, 11)):
            command = self.under_farheap(PROGRAMS / "fork_storm", "32")
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as job:
                self.addCleanup(kill_group, job.pid)
                self.assertEqual(job.stdout.readline(), "ok\n")
                pager = status(job.pid)["pager_pid"]
                os.kill(supervisor_of(pager), signal.SIGKILL)
                self.assertIn("killed by SIGKILL", self.execute(killing_at(call, number, pager)).stderr)
                self.assertNotIn(WRONG_BYTES, job.communicate(timeout=100)[1])
                self.assertIn(job.returncode, STOPPED)

    @unittest.skipUnless(may_trace(), "strace needs CAP_SYS_PTRACE")
    def test_so_does_a_process_that_joins_first_with_little_address_space(self):
        script = 'echo ready; read -r _; ulimit -v 60000000; exec "$0" page'
        for number in range(1, 5):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            job = self.enterContext(
                subprocess.Popen(self.under_farheap("sh", "-c", script, SCENARIOS), text=True, **pipes)
            )
            self.addCleanup(job.kill)
            self.assertEqual(job.stdout.readline(), "ready\n")
            pager = status(job.pid)["pager_pid"]
            os.kill(supervisor_of(pager), signal.SIGKILL)
            with subprocess.Popen(killing_at("sendmsg", number, pager), stderr=subprocess.PIPE, text=True) as strace:
                self.assertIn("attached", strace.stderr.readline())
                self.assertNotIn(WRONG_BYTES, job.communicate("\n", timeout=100)[1])
                self.assertIn("killed by SIGKILL", strace.stderr.read())
            # It may have started a pager of its own.
            self.assertIn(job.returncode, (0, *STOPPED))

    def test_a_vfork_child_that_outlives_both_waits_instead_of_reading_zeros(self):
        self.assert_child_waits(self.hold("hold_in_vfork_child"))

    def test_it_does_so_without_io_uring_too(self):
        self.assert_child_waits(self.hold("hold_in_vfork_child", prefix=[PROGRAMS / "forbid", IO_URING_SETUP]))

    @AS_ROOT
    @WITH_IO_URING
    def test_so_does_a_child_that_libc_never_saw(self):
        self.assert_child_waits(self.hold("hold_in_unseen_child"))

    @AS_ROOT
    @WITH_IO_URING
    @unittest.skipUnless(KERNEL_SEES_PINNING, "paging without the preload takes Linux 6.8")
    def test_so_do_the_children_of_a_static_program_whenever_both_are_killed(self):
        for _ in range(15):
            command = self.under_farheap(PROGRAMS / "fork_storm_static", "32")
            log = self.scratch / "log"
            pipes = {"stdout": subprocess.PIPE, "stderr": self.enterContext(log.open("w"))}
            with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as job:
                self.assertEqual(job.stdout.readline(), "ok\n")
                wait_until(lambda: status(job.pid)["pages_fetched"], "a child to fetch")
                kill_pager_and_supervisor(job)
                self.assertIn(job.wait(100), STOPPED)
                wait_until(lambda: all(map(has_ended_or_waits_for_page, session_of(job.pid))), "the children to wait")
                kill_group(job.pid)
            self.assertNotIn(WRONG_BYTES, log.read_text())

    @AS_ROOT
    @unittest.skipUnless(KERNEL_SEES_PINNING, "the pager looks for such children from Linux 6.8")
    def test_without_io_uring_such_a_child_is_killed_once_the_pager_has_found_it(self):
        job = self.hold("hold_in_unseen_child", prefix=[PROGRAMS / "forbid", IO_URING_SETUP])
        pager = status(job.pid)["pager_pid"]
        # The sockets that raise the signal are the pager's only ones with O_ASYNC.
        wait_until(lambda: any(flags & os.O_ASYNC for flags in descriptor_flags(pager)), "the child to be found")
        kill_pager_and_supervisor(job)
        self.assert_stopped(job, "the pager and its supervisor died")

    def assert_child_waits(self, job):
        child = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
        kill_pager_and_supervisor(job)
        self.assertIn(job.wait(100), STOPPED)
        job.stdin.close()
        wait_until(lambda: has_ended_or_waits_for_page(child), "a fault")
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
        self.assertNotIn(WRONG_BYTES, job.stderr.read())

    def test_killing_a_worker_in_posix_spawn_spares_the_job(self):
        result = self.execute(self.under_farheap(PROGRAMS / "kill_workers", "16", "300", flags=["--local=4M"]))
        self.assertEqual((result.returncode, result.stdout), (0, "ok\n"), result.stderr)
        self.assertGreater(wait_for_stats(self.stats)["pages_fetched"], 0)

    def test_a_new_pager_clears_the_socket_of_a_killed_one(self):
        stale = Path(f"/dev/shm/.farheap-{random.getrandbits(64):016x}")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as left_behind:
            left_behind.bind(str(stale))
        self.addCleanup(stale.unlink, missing_ok=True)
        job = self.hold()
        name = Path(f"/proc/{job.pid}/environ").read_text().partition("FARHEAP_JOB=")[2][:16]
        self.execute([FARHEAP, "run", "--local=8M", "--assume-no-pinning", "--", "true"])
        self.assertEqual((stale.exists(), Path(f"/dev/shm/.farheap-{name}").exists()), (False, True))


class Limits(JobTest):
    def limited(self, limit, *command, flags=()):
        """Root gives up the right to raise a hard limit first."""
        powerless = ["setpriv", "--bounding-set=-sys_resource"] * (os.geteuid() == 0)
        run = self.under_farheap(*command, flags=flags)
        return self.execute([*powerless, "sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *run], input="")

    def assert_stopped_by(self, result, limit):
        self.assertIn(result.returncode, STOPPED)
        self.assertNotIn(WRONG_BYTES, result.stderr)
        name = f"'ulimit {limit}'"
        self.assertRegex(result.stderr, rf"\Afarheap: {name} binds the pager.*\n(.*\n)*.*raise {name}")

    @AS_ROOT
    def test_a_pager_without_descriptors_stops_every_worker(self):
        self.assert_stopped_by(self.limited("-n 64", SCENARIOS, "many_workers"), "-n")

    def test_the_limit_on_processor_time_is_named(self):
        script = 'while :; do "$0" read_often || exit; done'
        self.assert_stopped_by(self.limited("-t 2", "sh", "-c", script, SCENARIOS), "-t")

    def test_the_limit_on_address_space_is_named(self):
        script = 'for _ in $(seq 8); do sleep 4 | "$0" hold & done; wait'
        result = self.limited("-v 200000", "sh", "-c", script, SCENARIOS)
        self.assertNotIn(WRONG_BYTES, result.stderr)
        self.assertRegex(result.stderr, r"\Afarheap: 'ulimit -v' binds the pager.*\n(.*\n)*.*raise 'ulimit -v'")

    def test_a_limit_that_leaves_no_way_to_page_is_refused_at_the_start(self):
        for limit in "-n 20", "-v 60000":
            result = self.limited(limit, "true")
            self.assertEqual(result.returncode, 125)
            self.assertIn(f"raise 'ulimit {limit[:2]}', which is {limit[3:]}", result.stderr)

    def test_a_full_stderr_pipe_does_not_stop_paging(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        os.set_blocking(writer, False)
        with contextlib.suppress(BlockingIOError):
            while os.write(writer, bytes(4096)):
                pass
        os.set_blocking(writer, True)
        with Memserver("tcp://127.0.0.1:0", "--capacity", "16M") as server:
            command = self.under_farheap(SCENARIOS, "page", flags=["--server", server.url])
            self.assertEqual(subprocess.check_output(command, stderr=writer, timeout=100), b"ok\n")
            self.assertGreater(wait_for_stats(self.stats)["pages_fetched"], 0)

    def test_a_job_pages_under_systemds_filter_for_services(self):
        mincore, seccomp = "27", "317"
        forbid = PROGRAMS / "forbid"
        self.pages([forbid, mincore, forbid, seccomp, *self.under_farheap(SCENARIOS, "page")])

    def test_a_job_pages_under_a_filter_that_kills_for_scheduling_calls(self):
        sched_setscheduler, sched_setaffinity = "144", "203"
        for call in (sched_setscheduler, sched_setaffinity):
            self.pages([PROGRAMS / "forbid", call, *self.under_farheap(SCENARIOS, "page")])

    def test_a_program_that_inherits_a_deadly_filter_runs_unpaged(self):
        userfaultfd, connect = "323", "42"
        for call in userfaultfd, connect:
            grow = ["/usr/bin/python3", "-c", "print(len(b'x' * (64 << 20)))"]
            result = self.execute(self.under_farheap(PROGRAMS / "forbid", call, *grow))
            self.assertEqual((result.returncode, result.stdout), (0, f"{64 << 20}\n"), result.stderr)
            self.assertIn("seccomp filter would kill the agent", result.stderr)

    def test_a_filter_that_would_kill_is_named_by_run_and_by_doctor(self):
        without_msync = [PROGRAMS / "forbid", "26"]
        result = self.execute([*without_msync, *self.under_farheap("true")])
        self.assertEqual(result.returncode, 125)
        self.assertIn("kills for the system call msync", result.stderr)
        result = self.execute([*without_msync, FARHEAP, "doctor"])
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("SystemCallFilter=msync", result.stdout)


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
