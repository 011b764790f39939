#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""How a volume starts, shows itself and ends."""

import os
import random
import signal
import socket
import unittest
import urllib.request

from tests.support.harness import FARHEAP, MIB, farheap, status, wait_until
from tests.swap.volume import VolumeTest


class Command(VolumeTest):
    def test_bad_flags_are_refused_with_the_cause(self):
        self.path.write_text("precious")
        for flags, message in [
            ("--size=8M", "--redundancy is missing"),
            ("--redundancy=none", "--size"),
            ("--size=4K --redundancy=none", "give 1M to 2T"),
            ("--size=8M --redundancy=none --priority=40000", "--priority"),
            ("--size=8M --redundancy=none --spill-dir=/tmp", "cannot spill"),
            ("--size=8M --redundancy=none", "is not a socket"),
        ]:
            result = farheap("swap", f"--socket={self.path}", *flags.split())
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)
        self.assertEqual(self.path.read_text(), "precious")
        self.assertNotIn("--spill-dir", farheap("swap", "--help").stdout)

    def test_it_goes_to_the_background_and_leaves_nothing_when_it_ends(self):
        [server] = self.servers(1)
        self.assertEqual(farheap(*self.command("8M", "none", [server])).returncode, 0)
        [pid] = [each["pid"] for each in status() if each.get("socket") == str(self.path)]
        try:
            self.write(self.connect(), random.randbytes(MIB))
            self.assertIn("in use", farheap(*self.command("8M", "none", [server])).stderr)
        finally:
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not self.path.exists() and status(server.url)["clients"] == 0, "the daemon to end")

    def test_status_top_and_the_metrics_show_it(self):
        self.write(self.serve("8M", "none", self.servers(1)), random.randbytes(MIB))
        seen = self.seen()
        self.assertEqual([seen[key] for key in ("kind", "size_bytes", "used_bytes", "free_bytes", "reserved")],
                         ["swap", 8 * MIB, MIB, 7 * MIB, True])
        for words in ["status"], ["status", self.daemon.pid], ["top"], ["top", self.daemon.pid]:
            self.assertIn(str(self.path), farheap(*words).stdout)
        self.assertIn("swap device", farheap("resize", self.daemon.pid, "--local=8M").stderr)
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = "127.0.0.1:%d" % free.getsockname()[1]
        self.start(FARHEAP, "host", "--socket", self.scratch / "host", "--metrics", address).expect("listening")
        self.assertRegex(urllib.request.urlopen(f"http://{address}/metrics").read().decode(),
                         rf'farheap_swap_used_bytes{{pid="{self.daemon.pid}".*}} {MIB}\n')
        self.daemon.popen.terminate()
        self.assertEqual((self.daemon.popen.wait(30), self.daemon.log.read_text()), (0, ""))


if __name__ == "__main__":
    unittest.main()
