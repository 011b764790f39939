#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""The check of the layers accepts what points down, and refuses the rest."""

import unittest

from tools.layers.check import findings


class Layers(unittest.TestCase):
    def assert_findings(self, count, *pairs):
        for source, header in map(str.split, pairs):
            with self.subTest(source=source, header=header):
                self.assertEqual(len(list(findings(source, f'#include "{header}"'))), count)

    def test_an_include_may_point_down_or_stay_in_its_part(self):
        self.assert_findings(
            0,
            "cli/a.cc pager/daemon/b.h",
            "client/io/a.cc client/b.h",
            "common/net/a.cc common/os/b.h",
            "allocator/agent/a.cc pager/protocol/b.h",
            "pager/core/engine.cc pager/core/mapping/b.h",
            "pager/core/state/a.cc pager/core/ports.h",
        )

    def test_an_include_may_not_point_up_or_sideways(self):
        self.assert_findings(
            1,
            "fabric/a.cc client/b.h",
            "fabric/a.cc ../client/b.h",
            "client/a.cc memserver/b.h",
            "common/text/a.cc common/os/b.h",
            "pager/core/a.cc pager/linux/b.h",
            "pager/core/evict/a.cc pager/core/fault/b.h",
            "pager/core/state/a.cc pager/core/engine.h",
            "pager/core/statistics.cc pager/core/state/b.h",
            "cli/a.cc allocator/runtime/b.h",
        )

    def test_the_allocator_and_the_pager_have_narrower_rules(self):
        self.assert_findings(
            1, "allocator/a.cc common/text/b.h", "pager/core/a.cc common/os/b.h", "pager/daemon/a.cc filesystem/b.h"
        )

    def test_only_tests_may_use_tests(self):
        self.assert_findings(1, "cli/a.cc tools/b.h", "cli/a.cc tests/support/b.h", "cli/a.cc client/testing/b.h")
        self.assert_findings(0, "common/os/a_test.cc tests/support/b.h", "pager/testing/a.cc pager/linux/b.h")

    def test_a_new_folder_needs_a_layer(self):
        self.assert_findings(1, "pager/new/a.cc vector", "common/new/a.cc vector")

    def test_the_core_neither_reads_the_clock_nor_logs(self):
        for line, count in ("t = Clock::now();", 1), ('Log("x");', 1), ("// Not Log(x).", 0), ("host.Log(x);", 0):
            self.assertEqual(len(list(findings("pager/core/a.cc", line))), count, line)
            self.assertEqual(list(findings("pager/linux/a.cc", line)), [])


if __name__ == "__main__":
    unittest.main()
