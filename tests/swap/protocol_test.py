#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Requests that break the NBD protocol are refused, and change nothing."""

import contextlib
import os
import random
import socket
import struct
import subprocess
import unittest

import nbd

from tests.support.harness import MIB
from tests.swap.volume import PAGE, VolumeTest

READ, WRITE = 0, 1


def request(command, offset, length, magic=0x25609513):
    return struct.pack(">IHHQQI", magic, 0, command, 7, offset, length)


class Protocol(VolumeTest):
    def setUp(self):
        super().setUp()
        self.client, self.data = self.serve("8M", "none", self.servers(1)), random.randbytes(8 * MIB)
        self.write(self.client, self.data)

    def tearDown(self):
        self.assert_holds(self.connect(), self.data)

    def raw(self, greeting=struct.pack(">I8sII", 3, b"IHAVEOPT", 1, 0)):
        """By default it ends the handshake in the oldest way."""
        link = self.enterContext(socket.socket(socket.AF_UNIX))
        link.settimeout(30)
        link.connect(str(self.path))
        self.assertEqual(link.recv(18), b"NBDMAGICIHAVEOPT\0\3")
        link.sendall(greeting)
        return link

    def assert_closed(self, link):
        with contextlib.suppress(ConnectionResetError):
            self.assertEqual(link.recv(1), b"")

    def test_a_bad_request_gets_an_error_and_the_connection_goes_on(self):
        client = self.client
        client.set_strict_mode(0)
        for call, arguments, error in [
            (client.pread, (PAGE, 8 * MIB), "EINVAL"),
            (client.pread, (2 * PAGE, 2**64 - PAGE), "EINVAL"),
            (client.pread, (2 * MIB, 0), "EINVAL"),
            (client.pread, (512, 0), "EINVAL"),
            (client.pwrite, (bytes(PAGE), 1), "EINVAL"),
            (client.pwrite, (bytes(2 * MIB), 0), "EINVAL"),
            (client.pwrite, (bytes(2 * PAGE), 8 * MIB - PAGE), "ENOSPC"),
            (client.zero, (PAGE, 0, nbd.CMD_FLAG_FAST_ZERO), "EINVAL"),
            (client.trim, (9 * MIB, 0), "EINVAL"),
            (client.cache, (PAGE, 0), "EINVAL"),
        ]:
            with self.assertRaises(nbd.Error) as caught:
                call(*arguments)
            self.assertEqual(caught.exception.errno, error)
        client.flush()
        self.assert_holds(client, self.data)

    def test_what_cannot_be_followed_ends_the_connection_at_once(self):
        for greeting in b"\xff" * 4, b"\0\0\0\3" + b"x" * 16, struct.pack(">I8sII", 3, b"IHAVEOPT", 7, 1 << 30):
            self.assert_closed(self.raw(greeting))
        for message in request(READ, 0, PAGE, magic=1), request(WRITE, 0, 1 << 31):
            link = self.raw()
            self.assertEqual(link.recv(10)[:8], struct.pack(">Q", 8 * MIB))
            link.sendall(message)
            self.assert_closed(link)

    def test_clients_that_stall_or_vanish_hold_up_no_other(self):
        self.raw().sendall(request(READ, 0, MIB) * 300)
        self.raw().sendall(request(WRITE, 0, PAGE) + b"half a page")
        for _ in range(40):
            with self.raw() as link:
                link.recv(10)
                link.sendall(request(READ, 0, MIB) * 4)
            self.assertTrue(self.client.pread(PAGE, 0) == self.data[:PAGE])

    def test_another_user_cannot_connect_even_if_the_file_allows_it(self):
        if os.geteuid() != 0:
            self.skipTest("only root can be another user")
        self.assertEqual(self.path.stat().st_mode & 0o777, 0o600)
        self.path.chmod(0o666)
        ask = ["nbdinfo", "--size", self.uri]
        self.assertEqual(subprocess.check_output(ask), b"8388608\n")
        self.assertNotEqual(subprocess.run(ask, user=65534, capture_output=True).returncode, 0)


if __name__ == "__main__":
    unittest.main()
