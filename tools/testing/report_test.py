#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
import unittest

from tools.testing.report import Outcome, count_cases


class CountCases(unittest.TestCase):
    def test_a_test_without_a_summary_is_one_case(self):
        self.assertEqual(count_cases(0, "fine\n"), Outcome(1, 0, []))
        self.assertEqual(count_cases(139, ""), Outcome(0, 1, []))

    def test_status_77_skips_with_the_last_line_as_its_reason(self):
        self.assertEqual(count_cases(77, "starting\nno device\n"), Outcome(0, 0, ["no device"]))

    def test_a_bad_status_fails_a_test_whose_summary_is_clean(self):
        self.assertEqual(count_cases(66, "All tests passed (9 assertions in 3 test cases)\n"), Outcome(3, 1, []))

    def test_a_failure_in_the_summary_counts_whatever_the_status(self):
        self.assertEqual(count_cases(0, "4 passed, 2 failed\n"), Outcome(4, 2, []))

    def test_a_skipped_catch_case_is_not_also_passed(self):
        output = "SKIP verbs: no device\nSKIP verbs: no device\nAll tests passed (9 assertions in 3 test cases)\n"
        self.assertEqual(count_cases(0, output), Outcome(2, 0, ["no device"]))

    def test_failed_catch_cases_are_counted(self):
        self.assertEqual(count_cases(2, "test cases:  12 |  10 passed | 2 failed\n"), Outcome(10, 2, []))

    def test_unittest_skips_keep_their_reasons(self):
        output = "test_a (T.test_a) ... skipped 'needs root'\n\nRan 5 tests in 0.1s\n\nOK (skipped=2)\n"
        self.assertEqual(count_cases(0, output), Outcome(3, 0, ["needs root", "no reason given"]))


if __name__ == "__main__":
    unittest.main()
