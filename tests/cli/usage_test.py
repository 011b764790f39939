#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Help, suggestions, and what `farheap run` refuses before the command starts."""

import ctypes
import os
import re
import struct
import unittest
from pathlib import Path

from tests.cli.commands import CommandTest, farheap
from tests.support.harness import RUN_FLAGS, isolate_network, isolate_processes, require_userfaultfd


def subcommands():
    return re.findall(r"^  ([a-z]+)  ", farheap("--help").stdout, re.MULTILINE)


def forbid_userfaultfd():
    """Install a seccomp filter that refuses the system call and the device's ioctl, as a container does."""
    load, equals, give, allow, refuse = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50001
    userfaultfd, ioctl, new_from_device = 323, 16, 0xAA00
    steps = [(load, 0, 0, 0), (equals, 3, 0, userfaultfd), (equals, 0, 3, ioctl), (load, 0, 0, 24),
             (equals, 0, 1, new_from_device), (give, 0, 0, refuse), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


class Help(CommandTest):
    def test_every_command_has_help_with_examples(self):
        self.assertLessEqual({"run", "status", "top", "resize", "drain", "doctor", "bench"}, set(subcommands()))
        for name in subcommands():
            with self.subTest(name):
                result = farheap(name, "--help")
                self.assertEqual(result.returncode, 0)
                self.assertRegex(result.stdout, rf"(?s)\AUsage: farheap {name} .*Examples:")

    def test_the_version_is_printed(self):
        self.assertRegex(farheap("--version").stdout, r"\Afarheap \d+\.\d+\.\d+\n\Z")

    def test_a_mistyped_word_gets_a_suggestion(self):
        self.assert_refused(farheap("stauts"), 125, "did you mean 'status'")
        self.assert_refused(farheap("run", "--lcoal", "8M", "--", "true"), 125, "did you mean '--local'")
        self.assert_refused(farheap("doctor", "--jsno"), 125, "did you mean '--json'")
        self.assert_refused(farheap(), 125, "--help")

    def test_bad_arguments_are_refused_in_one_line(self):
        for words in (["status", "x\n\x1b[2J"], ["status", "0"], ["status", "1", "2"], ["status", "ftp://x"],
                      ["resize", "1"], ["resize", "x", "--local", "8M"], ["resize", "1", "--local", "1M"], ["drain"],
                      ["drain", "--timeout", "soon", "shm:///x"], ["top", "--interval", "0"]):
            with self.subTest(words):
                self.assert_refused(farheap(*words), 125)


class RunRefuses(CommandTest):
    def refuses(self, flags, *patterns, **options):
        self.assert_refused(farheap("run", *RUN_FLAGS, *flags, "--", "echo", "started", **options), 125, *patterns)

    def test_a_malformed_size(self):
        for size, pattern in (("1,5G", "comma"), ("12X", "12X"), ("", "size"), ("-1G", "negative"), ("99E", "large")):
            with self.subTest(size):
                self.refuses(["--local", size], "--local", pattern)
        self.refuses([], "FARHEAP_LOCAL", "junk", env={**os.environ, "FARHEAP_LOCAL": "junk"})

    def test_a_budget_that_is_missing_or_too_small(self):
        self.refuses([], "--local")
        self.refuses(["--local", "4095K"], "too small", "4M")
        self.refuses(["--local", "0.0000001%"], "too small", "4M")

    def test_a_malformed_url(self):
        for url in ("donor", "http://donor", "tcp://", "tcp://donor:70000", "rdma://[::1", "shm://relative"):
            with self.subTest(url):
                self.refuses(["--local", "8M", "--server", url], "--server")

    def test_an_unreachable_server(self):
        for url in (f"tcp://127.0.0.1:{self.unserved_port()}", f"shm://{self.scratch}/absent"):
            with self.subTest(url):
                self.refuses(["--local", "8M", "--server", url], re.escape(url))

    @unittest.skipIf(any(Path("/sys/class/infiniband").glob("*")), "this host has an RDMA device")
    def test_rdma_without_a_device(self):
        self.refuses(["--local", "8M", "--server", f"rdma://127.0.0.1:{self.unserved_port()}"], "RDMA device")

    def test_a_seccomp_filter_against_userfaultfd(self):
        self.refuses(["--local", "8M"], "userfaultfd", "seccomp", preexec_fn=forbid_userfaultfd)
        doctor = farheap("doctor", preexec_fn=forbid_userfaultfd)
        self.assertEqual(doctor.returncode, 1)
        self.assertRegex(doctor.stdout, r"error +userfaultfd: .*seccomp.*\n +fix: .*--device /dev/userfaultfd")

    def test_a_user_without_the_right_to_userfaultfd(self):
        nobody = self.as_nobody()
        if farheap("doctor", **nobody).returncode == 0:
            self.skipTest("every user of this host may use userfaultfd")
        self.refuses(["--local", "8M"], "userfaultfd", "permission denied", **nobody)

    def test_a_command_that_cannot_start_has_the_status_that_a_shell_gives(self):
        (self.scratch / "plain").touch()
        for name, status in (("absent", 127), ("plain", 126)):
            result = farheap("run", *RUN_FLAGS, "--local", "8M", "--", self.scratch / name)
            self.assert_refused(result, status, name)


if __name__ == "__main__":
    isolate_processes()
    require_userfaultfd()
    isolate_network()
    unittest.main()
