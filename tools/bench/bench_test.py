#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""`farheap bench`, and the parts of tools/bench/report that need no measurement."""

import json
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from tests.support.harness import FARHEAP, Memserver, require_userfaultfd
from tools.bench.reporting import document, plot, programs
from tools.bench.reporting.jobs import PATTERNS


def bench(*flags):
    command = [FARHEAP, "bench", "--size=16M", "--seconds=0.15", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


class Bench(unittest.TestCase):
    def refused(self, result, status, words):
        self.assertEqual((result.returncode, result.stdout), (status, ""))
        self.assertIn(words, result.stderr.splitlines()[-1])

    def test_every_pattern_is_paged_and_measured_beside_the_transport(self):
        result = bench("--json")
        self.assertEqual(result.returncode, 0, result.stderr)
        rows = {row["name"]: row for row in json.loads(result.stdout)["results"]}
        self.assertEqual(list(rows), ["transport-page", "transport-run", *PATTERNS])
        for row in rows.values():
            waits = list(row["wait_us"].values())
            self.assertEqual(waits, sorted(waits))
            self.assertGreater(min(row["pages_per_second"], row["waited_share"], waits[0]), 0)

    def test_the_key_reaches_both_measurements(self):
        with tempfile.NamedTemporaryFile() as key:
            Path(key.name).write_text("sixteen or more bytes")
            with Memserver("tcp://127.0.0.1:0", "--capacity=128M", "--key-file", key.name) as server:
                result = bench("--server", server.url, "--key-file", key.name, "--pattern=scan-write")
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertRegex(result.stdout, r"(?m)^scan-write +\d")
                self.refused(bench("--server", server.url), 1, "key")

    def test_a_server_that_is_too_small_is_reported(self):
        with Memserver("tcp://127.0.0.1:0", "--capacity=64M") as server:
            self.refused(bench("--server", server.url, "--size=256M"), 1, "smaller --size")

    def test_an_unreachable_server_is_named(self):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            url = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
            self.refused(bench("--server", url), 1, url)

    def test_bad_flags_are_refused_with_the_cure(self):
        self.refused(bench("--size=100M"), 125, "power of two")
        self.refused(bench("--pattern=scan"), 125, "scan-read")


class Report(unittest.TestCase):
    def test_a_table_replaces_only_its_own_block(self):
        with tempfile.NamedTemporaryFile() as file:
            path = Path(file.name)
            other = "<!-- begin b -->\nkept\n<!-- end -->\n"
            path.write_text("<!-- begin a -->\nold\n<!-- end -->\n" + other)
            document.rewrite(path, {"a": document.table(["x", "y"], [["1", "2.01"]])})
            table = "| x | y |\n| --- | ---: |\n| 1 | 2.01 |"
            self.assertEqual(path.read_text(), f"<!-- begin a -->\n\n{table}\n\n<!-- end -->\n{other}")
            self.assertRaises(RuntimeError, document.rewrite, path, {"c": ""})

    def test_the_plot_has_a_point_for_each_figure(self):
        svg = ElementTree.fromstring(plot.slowdowns({"a<b": {50: 9.0, 100: 0.9}, "c": {50: 1.5}}))
        self.assertEqual(len(svg.findall(".//{*}circle")), 3)

    def test_an_estimate_lies_between_the_points_of_the_curve(self):
        stats = {"miss_curve": [{"budget_bytes": 100, "misses": 50}, {"budget_bytes": 200, "misses": 10}]}
        self.assertEqual([programs.estimate(stats, budget) for budget in (100, 125, 900)], [50, 40, 10])


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main()
