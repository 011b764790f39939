#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""The volume holds what a local file holds after the same requests."""

import random
import subprocess
import unittest

import nbd

from tests.support.harness import MIB, kernel_bytes, status, wait_until
from tests.swap.volume import PAGE, VolumeTest


class Model(VolumeTest):
    def test_qemu_io_and_nbdcopy_agree_with_a_local_file(self):
        self.serve("32M", "none", self.servers(1, listen=f"shm://{self.scratch}/server"))
        dice, local, copy = random.Random(1), self.scratch / "local", self.scratch / "copy"
        model = bytearray(dice.randbytes(32 * MIB))
        local.write_bytes(model)
        subprocess.run(["nbdcopy", local, self.uri], check=True)
        script = []
        for _ in range(600):
            kind = dice.choice(["write", "zero", "trim", "read"])
            unit = PAGE if kind == "trim" else 512
            size = dice.randrange(1, 2 * MIB // unit) * unit
            at, byte = dice.randrange((len(model) - size) // unit) * unit, dice.randrange(256) * (kind == "write")
            if kind == "read":
                script.append(f"read -q -P {model[at]} -l 1 {at} {size}")
                continue
            model[at : at + size] = bytes([byte]) * size
            verb = {"write": f"write -q -P {byte}", "zero": "write -q -z", "trim": "discard -q"}[kind]
            script.append(f"{verb} {at} {size}")
        for target in local, self.uri:
            commands = [word for line in script for word in ("-c", line)]
            result = subprocess.run(["qemu-io", "-f", "raw", "-d", "unmap", *commands, target], capture_output=True)
            self.assertEqual((result.returncode, result.stdout, result.stderr), (0, b"", b""))
        subprocess.run(["nbdcopy", self.uri, copy], check=True)
        self.assertTrue(copy.read_bytes() == local.read_bytes() == model)
        self.assertGreater(min(self.seen()["pages_written"], self.seen()["pages_fetched"]), 8000)

    def mix(self, redundancy, servers):
        """Two connections each have up to 64 requests open, of which no two overlap."""
        clients, dice = [self.serve("32M", redundancy, servers), self.connect()], random.Random(2)
        model = bytearray(32 * MIB)
        for _ in range(40):
            reads, started = [], []
            for at in dice.sample(range(0, len(model), 256 * 1024), 128):
                client, size = dice.choice(clients), dice.randint(1, 32) * PAGE
                at += dice.randrange(32) * PAGE
                kind = dice.choice(["write", "write", "read", "read", "trim", "zero"])
                if kind == "read":
                    reads.append((nbd.Buffer(size), model[at : at + size]))
                    started.append((client, client.aio_pread(reads[-1][0], at)))
                    continue
                pages = (dice.randbytes(PAGE * (kind == "write") * (dice.random() < 0.8)) for _ in range(size // PAGE))
                model[at : at + size] = data = b"".join(page.ljust(PAGE, b"\0") for page in pages)
                if kind == "write":
                    started.append((client, client.aio_pwrite(bytearray(data), at)))
                else:
                    started.append((client, (client.aio_trim if kind == "trim" else client.aio_zero)(size, at)))
            for client, cookie in started:
                while not client.aio_command_completed(cookie):
                    client.poll(-1)
            self.assertTrue(all(buffer.to_bytearray() == wanted for buffer, wanted in reads))
        self.assert_holds(clients[0], model)
        stored = sum(any(model[at : at + PAGE]) for at in range(0, len(model), PAGE))
        self.assertEqual(self.seen()["used_bytes"], stored * PAGE)

    def test_many_open_requests_with_two_copies(self):
        self.mix("copies=2", self.servers(3))

    def test_many_open_requests_with_an_erasure_code(self):
        self.mix("2+1", self.servers(3))

    def test_zeros_and_trimmed_pages_take_no_room(self):
        [server] = self.servers(1, "128M")
        client = self.serve("96M", "none", [server])
        self.write(client, bytes(96 * MIB))
        self.assertEqual(self.seen()["remote_bytes"], 0)
        self.write(client, random.randbytes(96 * MIB))
        self.assertGreaterEqual(status(server.url)["used_bytes"], 90 * MIB)
        client.trim(96 * MIB, 0)
        wait_until(lambda: status(server.url)["used_bytes"] < 24 * MIB, "the server to get its memory back")

    def test_the_daemon_takes_its_memory_at_the_start_and_little_of_it(self):
        client, data = self.serve("1G", "none", self.servers(1, "1040M")), random.randbytes(MIB)
        before = kernel_bytes(self.daemon.pid, "VmRSS", "status")
        for at in [*range(0, 1024 * MIB, MIB)] * 2:
            client.pwrite(data, at)
            self.assertTrue(client.pread(MIB, at // 2 // MIB * MIB) == data)
        peak = kernel_bytes(self.daemon.pid, "VmHWM", "status")
        self.assertLess(peak, 64 * MIB + 1024 * MIB // 100)
        if kernel_bytes(self.daemon.pid, "VmLck", "status"):
            self.assertLess(peak - before, MIB)


if __name__ == "__main__":
    unittest.main()
