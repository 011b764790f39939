#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Whole jobs: what is paged, how they end, and the odd places where they run."""

import json
import os
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

from tests.support.harness import (
    DIST,
    FARHEAP,
    KERNEL_SEES_PINNING,
    RUN_FLAGS,
    SKIP_STATUS,
    Memserver,
    require_userfaultfd,
    scratch_directory,
    wait_for_stats,
    wait_until,
)

SCENARIOS = str(DIST.parent / "tests/paging/scenarios")
PAGES = 8192  # In a scenario's working set.
BUDGET = 8 << 20
STOPPED = (74, -signal.SIGKILL)


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return ["Z"]


def keeper_of(pager):
    for entry in Path("/proc").glob("[0-9]*"):
        if state(entry.name)[1:2] == [str(pager)] and (entry / "comm").read_text() == "farheap-keeper\n":
            return int(entry.name)
    raise AssertionError("the pager has no keeper")


def status(target):
    return json.loads(subprocess.check_output([FARHEAP, "status", "--json", str(target)]))


class JobTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(scratch_directory()))
        self.stats = self.scratch / "stats.json"

    def under_farheap(self, *command, flags=()):
        return [FARHEAP, "run", "--local", str(BUDGET), "--stats", str(self.stats), *RUN_FLAGS, *flags, "--", *command]

    def execute(self, command, **options):
        result = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False, **options)
        if result.returncode == SKIP_STATUS:
            self.skipTest(result.stdout.strip())
        return result

    def succeed(self, command, **options):
        result = self.execute(command, **options)
        self.assertEqual((result.returncode, result.stdout.splitlines()[-1:], result.stderr), (0, ["ok"], ""))
        return wait_for_stats(self.stats)

    def pages(self, command, **options):
        stats = self.succeed(command, **options)
        self.assertGreater(stats["pages_written"], 0)
        self.assertGreater(stats["pages_fetched"], 0)
        return stats

    def scenario(self, name):
        return self.pages(self.under_farheap(SCENARIOS, name))

    def hold(self, name="hold", flags=()):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        job = self.enterContext(subprocess.Popen(self.under_farheap(SCENARIOS, name, flags=flags), text=True, **pipes))
        self.addCleanup(job.kill)
        self.assertEqual(job.stdout.readline(), "ready\n")
        self.assertGreater(status(job.pid)["remote_bytes"], 0)
        return job

    def assert_stopped(self, job, cause):
        out, err = job.communicate(timeout=100)
        self.assertIn(job.returncode, STOPPED)
        self.assertEqual(out, "")
        self.assertRegex(err, rf"\Afarheap: [^\n]*{cause}[^\n]*\n\Z")

    def unshare(self, *flags):
        if self.execute(["unshare", *flags, "true"]).returncode != 0:
            self.skipTest("this user may not make namespaces")
        return ["unshare", *flags]


class Traffic(JobTest):
    def test_clean_pages_are_written_once(self):
        stats = self.scenario("read_often")
        self.assertGreater(stats["pages_fetched"], 4 * PAGES)
        self.assertLess(stats["pages_written"], PAGES * 1.05)
        self.assertLessEqual(stats["peak_local_bytes"], BUDGET)

    def test_pages_come_writable_only_while_reads_lead_to_writes(self):
        stats = self.scenario("update_then_read")
        self.assertLess(stats["write_faults"], PAGES / 4)
        self.assertGreater(stats["pages_fetched"], 6 * PAGES)
        self.assertLess(stats["pages_written"], 3.5 * PAGES)

    @unittest.skipUnless(os.geteuid() == 0, "only a privileged pager shares far pages with a child")
    def test_a_child_that_reads_its_snapshot_shares_the_stored_pages(self):
        job = self.hold("read_snapshot")
        stats = status(job.pid)
        self.assertEqual((job.communicate(timeout=100), job.returncode), (("ok\n", ""), 0))
        self.assertGreater(stats["pages_fetched"], PAGES)
        # The table, and each process's half as much of its own.
        self.assertLess(stats["remote_bytes"], 2.1 * PAGES * 4096)

    def test_clean_pages_leave_after_they_are_made_unreadable(self):
        stats = self.scenario("hide_after_reading")
        # Faults stop waiting for room if mprotect calls keep the agent out for long.
        self.assertLess(stats["peak_local_bytes"], 2 * BUDGET)

    def test_untouched_pages_are_neither_written_nor_fetched(self):
        stats = self.succeed(self.under_farheap(SCENARIOS, "read_untouched"))
        self.assertGreater(stats["pages_evicted"], 4 * PAGES)
        self.assertLess(stats["pages_written"] + stats["pages_fetched"], PAGES / 20)

    def test_freed_pages_are_not_fetched(self):
        stats = self.succeed(self.under_farheap(SCENARIOS, "refill_freed"))
        self.assertGreater(stats["pages_written"], PAGES)
        self.assertLess(stats["pages_fetched"], PAGES / 2)

    def test_a_pipeline_shares_one_budget(self):
        stats = self.pages(self.under_farheap("sh", "-c", '"$0" page >/dev/null & "$0" page && wait $!', SCENARIOS))
        self.assertGreater(stats["pages_written"], 2 * PAGES)
        self.assertLessEqual(stats["peak_local_bytes"], BUDGET)

    def test_small_commands_never_attach(self):
        self.assertEqual(self.succeed(self.under_farheap("sh", "-c", "/bin/true; /bin/echo ok"))["faults"], 0)

    def test_an_idle_job_is_never_scheduled(self):
        job = self.hold()
        pids = (job.pid, status(job.pid)["pager_pid"])
        threads = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]

        def stays_asleep():
            before = [(thread / "schedstat").read_text() for thread in threads]
            time.sleep(1.5)
            return before == [(thread / "schedstat").read_text() for thread in threads]

        wait_until(stays_asleep, "the pager and the agent to rest")


@unittest.skipUnless(KERNEL_SEES_PINNING, "Linux before 6.8 cannot tell that a page is pinned")
class Pinning(JobTest):
    def test_asynchronous_direct_reads_arrive(self):
        self.scenario("asynchronous_direct_io")

    def test_a_registered_buffer_that_is_made_read_only_stays(self):
        self.scenario("pin_then_protect")


class Endings(JobTest):
    def test_killing_the_program_ends_the_pager_and_frees_the_server(self):
        with Memserver("tcp://127.0.0.1:0", "--capacity", "128M") as server:
            job = self.hold(flags=["--server", server.url])
            pager = status(job.pid)["pager_pid"]
            keeper = keeper_of(pager)
            job.kill()
            self.assertGreater(wait_for_stats(self.stats)["pages_written"], 0)
            wait_until(lambda: state(pager)[0] == state(keeper)[0] == "Z", "the pager and the keeper to end")
            wait_until(lambda: status(server.url)["used_bytes"] == 0, "the server's memory to be released")

    def test_killing_the_pager_as_the_oom_killer_would_stops_the_program(self):
        job = self.hold()
        os.kill(status(job.pid)["pager_pid"], signal.SIGKILL)
        self.assert_stopped(job, "the pager .* died")
        self.assertGreater(wait_for_stats(self.stats)["pages_written"], 0)

    @unittest.skipUnless(os.geteuid() == 0, "only a privileged pager follows a raw clone")
    def test_killing_the_pager_stops_a_child_that_has_no_agent(self):
        job = self.hold("hold_in_raw_child")
        os.kill(status(job.pid)["pager_pid"], signal.SIGKILL)
        self.assert_stopped(job, "the pager .* died")

    def test_killing_the_keeper_too_still_stops_the_program(self):
        job = self.hold()
        pager = status(job.pid)["pager_pid"]
        keeper = keeper_of(pager)
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda: state(keeper)[0] == "Z", "the keeper to end")
        os.kill(pager, signal.SIGKILL)
        self.assert_stopped(job, "the pager and its keeper died")

    def test_the_pager_outlives_signals_meant_for_the_job(self):
        job = self.hold()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            os.kill(status(job.pid)["pager_pid"], number)
        self.assertEqual(job.communicate(timeout=100), ("ok\n", ""))

    def test_a_straggler_starts_a_pager_of_its_own(self):
        wait_for_first_pager = f'until rm "{self.stats}" 2>/dev/null; do sleep 0.05; done'
        self.pages(self.under_farheap("sh", "-c", f'({wait_for_first_pager}; exec "$0" page) &', SCENARIOS))

    def test_a_stop_during_mapping_calls_completes(self):
        self.scenario("stop_during_events")


class Homes(JobTest):
    def test_the_preload_alone_does_what_run_does(self):
        variables = {"LOCAL": str(BUDGET), "STATS": str(self.stats), "ASSUME_NO_PINNING": "1"}
        environment = {f"FARHEAP_{name}": value for name, value in variables.items()}
        environment["LD_PRELOAD"] = str(DIST / "lib/libfarheap_preload.so")
        self.pages(["/bin/sh", "-c", '"$0" have_no_children; exit', SCENARIOS], env=environment)
        refused = self.execute(["/bin/true"], env=environment | {"FARHEAP_LOCAL": "1,5G"})
        self.assertEqual(refused.returncode, 125)
        self.assertRegex(refused.stderr, r"\Afarheap: FARHEAP_LOCAL.*comma.*\n\Z")

    def test_the_command_can_be_the_first_process_of_a_pid_namespace(self):
        container = self.unshare("--pid", "--fork", "--mount-proc")
        stats = self.pages([*container, *self.under_farheap(SCENARIOS, "have_no_children")])
        self.assertEqual(stats["pid"], 1)

    def test_a_descendant_in_a_new_network_namespace_stays_in_the_job(self):
        stats = self.pages(self.under_farheap(*self.unshare("--net"), SCENARIOS, "page_in_child"))
        self.assertGreater(stats["pages_written"], 3 * PAGES)

    def test_a_paged_process_can_enter_a_user_namespace(self):
        self.assertGreater(self.scenario("enter_namespaces")["pages_written"], 3 * PAGES)

    def test_a_filter_that_forbids_userfaultfd_gets_a_refusal(self):
        result = self.execute([SCENARIOS, "filtered", *self.under_farheap("true")])
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, r"\Afarheap: .*seccomp.*\n\Z")

    def test_a_process_that_filters_itself_goes_on_paging(self):
        self.assertGreater(self.scenario("filter_then_page")["pages_written"], 2 * PAGES)

    def test_a_descendant_that_cannot_attach_says_so(self):
        result = self.execute(self.under_farheap(SCENARIOS, "filtered", SCENARIOS, "page"))
        self.assertEqual((result.returncode, result.stdout), (0, "ok\n"))
        self.assertRegex(result.stderr, r"\Afarheap: .*outside the budget.*\n\Z")

    def test_a_nested_run_is_a_job_of_its_own(self):
        outer = self.scratch / "outer.json"
        inner = self.under_farheap(SCENARIOS, "page")
        self.pages([FARHEAP, "run", "--local=1G", f"--stats={outer}", *RUN_FLAGS, "--", *inner])
        self.assertEqual(wait_for_stats(outer)["pages_evicted"], 0)

    def test_a_descendant_that_drops_the_preload_runs_natively(self):
        stats = self.succeed(self.under_farheap("env", "-u", "LD_PRELOAD", SCENARIOS, "page"))
        self.assertEqual(stats["pages_evicted"], 0)

    def test_a_static_program_is_refused_even_behind_a_script(self):
        static, script = self.scratch / "static", self.scratch / "script"
        subprocess.run(["cc", "-static", "-xc", "-", "-o", static], input=b"int main() { return 0; }", check=True)
        script.write_text(f"#!{static}\n")
        script.chmod(0o755)
        for program in (static, script):
            result = self.execute(self.under_farheap(str(program)))
            self.assertEqual(result.returncode, 125)
            self.assertRegex(result.stderr, r"\Afarheap: .*statically linked.*\n\Z")

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file away")
    def test_a_setuid_program_is_refused(self):
        if os.statvfs(self.scratch).f_flag & os.ST_NOSUID:
            self.skipTest("/tmp is mounted nosuid")
        program = shutil.copy("/bin/true", self.scratch)
        os.chown(program, 65534, 65534)
        os.chmod(program, 0o4755)
        result = self.execute(self.under_farheap(program))
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, r"\Afarheap: .*setuid.*\n\Z")

    @unittest.skipUnless(shutil.which("gdb") and os.geteuid() == 0, "needs gdb and the right to attach")
    def test_a_debugger_attaches_and_leaves(self):
        job = self.hold()
        result = self.execute(["gdb", "-nx", "-batch", "-p", str(job.pid), "-ex", "thread apply all backtrace"])
        self.assertIn("main", result.stdout)
        self.assertEqual(job.communicate(timeout=100), ("ok\n", ""))


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
