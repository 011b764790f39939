#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""A volume whose servers fill up, stop, die or drain."""

import random
import signal
import unittest

import nbd

from tests.support.harness import MIB, farheap, wait_until
from tests.swap.volume import PAGE, VolumeTest


class Failures(VolumeTest):
    def filled(self, *arguments):
        client, self.data = self.serve("32M", *arguments), random.randbytes(32 * MIB)
        self.write(client, self.data)
        return client

    def test_a_size_that_the_servers_cannot_hold_is_refused(self):
        result = farheap(*self.command("64M", "copies=2", self.servers(2)))
        self.assertRegex(result.stderr, "have room for a size of .* and not 64 MiB")
        self.assertNotEqual(result.returncode, 0)

    def test_no_other_client_can_take_its_room(self):
        servers = self.servers(1)
        client = self.serve("48M", "none", servers)
        second = farheap(*self.command("32M", "none", servers), f"--socket={self.scratch}/second")
        self.assertIn("have room for", second.stderr)
        job = self.job(f"--local 4M --server {servers[0].url}", "/usr/bin/python3", "-c",
                       "import os; data = os.urandom(60 << 20); print('ready', flush=True); input()")
        wait_until(lambda: job.log.read_text(), "the job to find the server full")
        for _ in range(3):
            self.write(client, data := random.randbytes(48 * MIB))
        self.assert_holds(client, data)

    def test_a_lost_page_is_an_error_until_it_is_written_again(self):
        servers = self.servers(2)
        client = self.filled("none", servers, "--patience=1")
        used = max(self.seen()["servers"], key=lambda server: server["stored_bytes"])["url"]
        next(server for server in servers if server.url == used).kill()
        with self.assertRaises(nbd.Error) as caught:
            self.assert_holds(client, self.data)
        self.assertEqual(caught.exception.errno, "EIO")
        wait_until(lambda: self.seen()["loss"], "the loss to show")
        self.write(client, self.data[::-1])
        self.assert_holds(client, self.data[::-1])

    def test_a_write_with_no_server_left_fails_and_no_older_version_comes_back(self):
        [server] = self.servers(1)
        client = self.filled("none", [server], "--patience=1")
        server.kill()
        new, failed = self.data[::-1], 0
        for at in range(0, 32 * MIB, MIB):
            try:
                client.pwrite(new[at : at + MIB], at)
            except nbd.Error:
                failed += 1
        self.assertGreater(failed, 0)
        for at in range(0, 32 * MIB, 64 * PAGE):
            try:
                self.assertTrue(client.pread(PAGE, at) == new[at : at + PAGE])
            except nbd.Error as error:
                self.assertEqual(error.errno, "EIO")

    def test_it_survives_one_server_that_dies_and_one_that_drains(self):
        servers = self.servers(4)
        client = self.filled("copies=2", servers, "--patience=1")
        servers[0].kill()
        self.assert_holds(client, self.data)
        wait_until(lambda: (seen := self.seen())["pages_repaired"] and not seen["pages_degraded"], "the repair")
        self.assertEqual(farheap("drain", servers[1].url).returncode, 0)
        servers[1].kill()
        self.assert_holds(client, self.data)
        wait_until(lambda: self.seen()["reserved"], "the other servers to keep the room")
        self.write(client, self.data[::-1])
        self.assert_holds(client, self.data[::-1])

    def test_servers_that_answer_only_after_the_start_take_over_from_the_first_ones(self):
        servers = self.servers(4)
        for late in servers[2:]:
            late.process.send_signal(signal.SIGSTOP)
        client = self.filled("copies=2", servers, "--patience=1")
        self.assertIn("starting without it", self.daemon.log.read_text())
        for late in servers[2:]:
            late.process.send_signal(signal.SIGCONT)
        wait_until(lambda: all(server["state"] == "up" for server in self.seen()["servers"]), "the late servers")
        servers[0].kill()
        wait_until(lambda: (seen := self.seen())["pages_repaired"] and not seen["pages_degraded"], "the repair")
        self.assertEqual(farheap("drain", servers[1].url).returncode, 0)
        servers[1].kill()
        self.assert_holds(client, self.data)
        wait_until(lambda: self.seen()["reserved"], "the late servers to keep the room")

    def test_it_says_at_once_when_the_servers_that_are_left_lack_room(self):
        servers = self.servers(3, "36M")
        client = self.filled("copies=2", servers)
        self.assertTrue(self.seen()["reserved"])
        servers[0].kill()
        self.assert_holds(client, self.data)
        wait_until(lambda: not self.seen()["reserved"], "the lack of room to show")
        self.assertIn("short of room", farheap("status").stdout)

    def test_requests_wait_for_a_stopped_server_and_reads_pass_the_writes(self):
        [server] = self.servers(1)
        client, new = self.filled("none", [server]), random.randbytes(16 * MIB)
        client.trim(PAGE, 32 * MIB - PAGE)
        server.process.send_signal(signal.SIGSTOP)
        step = 128 * 1024
        cookies = [client.aio_pwrite(bytearray(new[at : at + step]), at) for at in range(0, len(new), step)]
        self.assertEqual(client.pread(PAGE, 32 * MIB - PAGE), bytes(PAGE))
        self.assertGreater(client.aio_in_flight(), 0)
        wait_until(lambda: self.seen()["servers"][0]["state"] != "up", "the silence to show")
        server.process.send_signal(signal.SIGCONT)
        for cookie in cookies:
            while not client.aio_command_completed(cookie):
                client.poll(-1)
        self.assert_holds(client, new + self.data[len(new) : -PAGE])


if __name__ == "__main__":
    unittest.main()
