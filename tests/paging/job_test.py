#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Whole jobs: what is paged, and the odd places where they run."""

import os
import shutil
import subprocess
import time
import unittest
from pathlib import Path

from tests.paging.jobs import BUDGET, CROWD, OUTSIDE_BUDGET, PAGES, SCENARIOS, JobTest, anonymous_bytes, status
from tests.support.harness import (
    DIST,
    FARHEAP,
    KERNEL_SEES_PINNING,
    RUN_FLAGS,
    Memserver,
    isolate_network,
    require_userfaultfd,
    wait_for_stats,
    wait_until,
)


class Traffic(JobTest):
    def test_the_kernel_counts_what_the_pager_reports(self):
        job = self.hold()

        def figures_agree():
            return 0 <= anonymous_bytes(job.pid) - status(job.pid)["local_bytes"] <= OUTSIDE_BUDGET

        wait_until(figures_agree, "the kernel and the pager to agree")
        self.assertLessEqual(anonymous_bytes(job.pid), BUDGET + OUTSIDE_BUDGET)
        self.assertEqual(job.communicate(timeout=100), ("ok\n", ""))

    def test_a_crowd_of_threads_gets_its_pages_ahead(self):
        stats = self.within_budget(CROWD, "threads", "128", processes=2)
        self.assertLess(stats["demand_misses"], stats["pages_fetched"] / 3)

    def test_clean_pages_are_written_once(self):
        stats = self.within_budget(SCENARIOS, "read_often")
        self.assertGreater(stats["pages_fetched"], 4 * PAGES)
        self.assertLess(stats["pages_written"], PAGES * 1.05)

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

    def small_server(self, capacity):
        server = self.enterContext(Memserver("tcp://127.0.0.1:0", f"--capacity={capacity}"))
        return [f"--server={server.url}"]

    def test_pages_that_are_no_longer_changed_are_not_written_when_the_servers_are_short_of_room(self):
        stats = self.within_budget(SCENARIOS, "grow_then_read", flags=self.small_server("80M"))
        self.assertGreater(stats["pages_fetched"], 12 * PAGES)
        self.assertLess(stats["pages_written"], 6.5 * PAGES)

    def test_local_pages_give_up_their_copies_when_the_servers_are_short_of_room(self):
        job = self.hold("hold_after_updates", self.small_server("40M"))
        stats = status(job.pid)
        self.assertLessEqual(anonymous_bytes(job.pid), BUDGET + OUTSIDE_BUDGET)
        self.assertEqual((job.communicate(timeout=100), job.returncode), (("ok\n", ""), 0))
        self.assertGreater(stats["pages_fetched"], PAGES)
        self.assertLess(stats["remote_bytes"], PAGES * 4096 - BUDGET / 2)

    @unittest.skipUnless(os.geteuid() == 0, "only a privileged pager shares far pages with a child")
    def test_pages_that_a_child_only_reads_leave_although_the_servers_are_full(self):
        job = self.hold("read_updated_snapshot", self.small_server("28M"))
        child = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()[-1]
        grown = anonymous_bytes(child) - anonymous_bytes(job.pid)
        self.assertGreater(status(job.pid)["pages_fetched"], PAGES)
        self.assertEqual((job.communicate(timeout=100)[0], job.returncode), ("ok\n", 0))
        self.assertLess(grown, BUDGET / 2)

    def test_clean_pages_leave_after_they_are_made_unreadable(self):
        # Faults stop waiting for room if mprotect calls keep the agent out for long.
        self.within_budget(SCENARIOS, "hide_after_reading", budget=2 * BUDGET - 1)

    def test_untouched_pages_are_neither_written_nor_fetched(self):
        stats = self.succeed(self.under_farheap(SCENARIOS, "read_untouched"))
        self.assertGreater(stats["pages_evicted"], 4 * PAGES)
        self.assertLess(stats["pages_written"] + stats["pages_fetched"], PAGES / 20)

    def test_freed_pages_are_not_fetched(self):
        stats = self.succeed(self.under_farheap(SCENARIOS, "refill_freed"))
        self.assertGreater(stats["pages_written"], PAGES)
        self.assertLess(stats["pages_fetched"], PAGES / 2)

    def test_a_pipeline_shares_one_budget(self):
        stats = self.within_budget("sh", "-c", '"$0" page >/dev/null & "$0" page && wait $!', SCENARIOS, processes=2)
        self.assertGreater(stats["pages_written"], 2 * PAGES)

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


class Hazards(JobTest):
    def warned(self, scenario, message):
        result = self.execute(self.under_farheap(SCENARIOS, scenario))
        self.assertEqual((result.returncode, result.stdout), (0, "ok\n"), result.stderr)
        self.assertRegex(result.stderr, rf"\Afarheap: [^\n]*{message}[^\n]*\n\Z")
        return wait_for_stats(self.stats)

    def test_pagemap_is_refused_with_one_line(self):
        self.assertGreater(self.warned("open_pagemap", "refused /proc/PID/pagemap")["pages_fetched"], 0)

    @unittest.skipUnless(os.access("/dev/fuse", os.R_OK | os.W_OK), "this user may not open /dev/fuse")
    def test_a_process_that_starts_to_serve_fuse_stops_evicting(self):
        stats = self.warned("open_fuse", "no longer evicts.*FUSE")
        self.assertGreater(stats["pages_fetched"], 0)
        self.assertLess(stats["pages_evicted"], 1.5 * PAGES)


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

    def test_with_preload_only_a_descendant_that_drops_the_preload_runs_natively(self):
        stats = self.succeed(self.under_farheap("env", "-u", "LD_PRELOAD", SCENARIOS, "page", flags=["--preload-only"]))
        self.assertEqual(stats["pages_evicted"], 0)

    def test_with_preload_only_a_static_program_is_refused_even_behind_a_script(self):
        static, script = self.scratch / "static", self.scratch / "script"
        subprocess.run(["cc", "-static", "-xc", "-", "-o", static], input=b"int main() { return 0; }", check=True)
        script.write_text(f"#!{static}\n")
        script.chmod(0o755)
        for program in (static, script):
            result = self.execute(self.under_farheap(str(program), flags=["--preload-only"]))
            self.assertEqual(result.returncode, 125)
            self.assertRegex(result.stderr, r"\Afarheap: .*no preload.*\n\Z")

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
    isolate_network()  # Or each `farheap status PID` of other tests wakes the pagers of this one.
    unittest.main(verbosity=2)
