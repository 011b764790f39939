"""For tests of `farheap swap --socket`, which touches no device of the kernel."""

import socket

import nbd

from tests.support.harness import FARHEAP, Memserver, status, wait_until
from tests.support.running import RunningTest

PAGE = 4096


class VolumeTest(RunningTest):
    def setUp(self):
        super().setUp()
        self.path = self.scratch / "nbd"
        self.uri = f"nbd+unix:///?socket={self.path}"

    def servers(self, count, capacity="64M", listen="tcp://127.0.0.1:0"):
        return [self.enterContext(Memserver(listen, f"--capacity={capacity}")) for _ in range(count)]

    def command(self, size, redundancy, servers, *flags):
        named = [f"--server={server.url}" for server in servers]
        return ["swap", f"--size={size}", f"--socket={self.path}", f"--redundancy={redundancy}", *named, *flags]

    def serve(self, *arguments):
        self.daemon = self.start(FARHEAP, *self.command(*arguments), "--foreground")
        wait_until(lambda: self.listens() or self.daemon.popen.poll() is not None, "the socket")
        self.assertIsNone(self.daemon.popen.poll(), self.daemon.log.read_text())
        return self.connect()

    def listens(self):
        """The socket's file is there a moment before the daemon listens on it."""
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.path)) == 0

    def connect(self):
        client = nbd.NBD()
        client.connect_uri(self.uri)
        return client

    def seen(self):
        return status(self.daemon.pid)

    def write(self, client, data):
        for at in range(0, len(data), 256 * PAGE):
            client.pwrite(data[at : at + 256 * PAGE], at)

    def assert_holds(self, client, data):
        for at in range(0, len(data), 256 * PAGE):
            wanted = data[at : at + 256 * PAGE]
            self.assertTrue(client.pread(len(wanted), at) == wanted, f"wrong bytes after offset {at}")
