#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Threads whose mapping calls overlap, so that the kernel's events come in another order than the calls."""

import random
import unittest
from pathlib import Path

from tests.support.harness import (
    KERNEL_SEES_PINNING,
    MIB,
    farheap,
    may_trace,
    skip,
    status,
    wait_for_stats,
    wait_until,
)
from tests.support.running import RunningTest

HERE = Path("tests/races").resolve()
RACES, STORM, STATIC_STORM = (str(HERE / name) for name in ("races_static", "mapping_storm", "mapping_storm_static"))
BUDGET_MIB = 8


class RaceTest(RunningTest):
    def flags(self):
        self.stats = self.scratch / "stats.json"
        return f"--local {BUDGET_MIB}M --stats {self.stats}"

    def assert_within_budget(self, process):
        wait_until(lambda: process.local_bytes() < (BUDGET_MIB + 6) * MIB, "the budget to hold", 120)

    def assert_ended_well(self, process):
        self.assertEqual((process.popen.wait(120), process.log.read_text()), (0, ""))
        stats = wait_for_stats(self.stats)
        self.assertGreater(min(stats["pages_evicted"], stats["pages_fetched"]), 0)


class Races(RaceTest):
    def race(self, name):
        job = self.job(self.flags(), RACES, name).expect("ok")
        wait_until(lambda: status(job.pid)["pids"], "the agent")
        self.assert_within_budget(job)
        self.assert_ended_well(job.ask())

    def test_a_thread_moves_memory_into_a_range_that_another_has_just_left(self):
        self.race("move_into_vacated_range")

    def test_a_new_mapping_where_far_pages_have_just_been_is_not_taken_for_them(self):
        self.race("new_mapping_in_vacated_range")

    def test_a_child_does_not_take_a_new_mapping_for_the_far_pages_that_were_there(self):
        self.race("fork_with_new_mapping_in_vacated_range")

    def test_a_fork_beside_discards_is_a_snapshot(self):
        self.race("fork_beside_discards")

    def test_a_buffer_that_shrinks_and_grows_does_not_stop_the_job(self):
        self.race("regrow")

    def test_one_mapping_can_always_be_remapped(self):
        self.race("remap_new_mappings")

    def test_faults_are_served_while_threads_discard(self):
        self.race("read_beside_discards")

    def test_no_fill_replaces_a_guard_page(self):
        self.race("guards_in_one_mapping")

    def test_a_file_that_is_mapped_among_found_memory_keeps_its_contents(self):
        self.race("file_among_new_mappings")

    def test_shared_mappings_beside_remaps_do_not_stop_the_job(self):
        self.race("files_beside_remaps")

    def test_exec_ends_threads_that_the_pager_is_holding(self):
        self.race("exec_beside_remaps")


class Storm(RaceTest):
    SECONDS = 10

    def arguments(self):
        seed = random.randrange(1 << 32)
        print(f"seed {seed}", flush=True)
        return seed, self.SECONDS

    def storm(self, process):
        process.popen.stdin.write(b"\n")
        self.assertRegex(process.line(self.SECONDS + 300) or "", "^ok", process.log.read_text())
        # What the threads have left is several times the budget.
        self.assert_within_budget(process)
        process.popen.stdin.write(b"\n")
        self.assert_ended_well(process)

    def test_static(self):
        self.storm(self.job(self.flags(), STATIC_STORM, *self.arguments()).expect("ready"))

    def test_attached(self):
        process = self.start(STORM, *self.arguments()).expect("ready")
        attached = farheap("attach", process.pid, *self.flags().split())
        self.assertEqual(attached.returncode, 0, attached.stderr)
        self.storm(process)

    def test_preloaded(self):
        self.storm(self.job(self.flags(), STORM, *self.arguments()).expect("ready"))


class LongStorm(Storm):
    SECONDS = 600


if __name__ == "__main__":
    if not (may_trace() and KERNEL_SEES_PINNING):
        skip("paging without the preload takes CAP_SYS_PTRACE and Linux 6.8")
    unittest.main()
