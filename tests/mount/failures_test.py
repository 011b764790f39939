#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Full, lost, stopped and draining servers under a mount."""

import errno
import json
import os
import signal
import subprocess
import unittest

from tests.mount import calls
from tests.mount.mount import MIB, PAGE, MountTest, noise, read_cold, require_fuse, write_synced
from tests.support.harness import FARHEAP, wait_until


def granted_bytes(server):
    return json.loads(subprocess.check_output([FARHEAP, "status", "--json", server.url]))["used_bytes"]


class Full(MountTest):
    def fill(self):
        """Write synced files until one is refused, and return how many were not."""
        for count in range(200):
            try:
                write_synced(self.top / str(count), noise(MIB, count))
            except OSError as error:
                self.assertEqual(error.errno, errno.ENOSPC)
                return count
        self.fail("the mount never filled")

    def test_the_size_is_exact(self):
        self.mount("--size", "8M")
        self.assertEqual(self.fill(), 8)
        usage = os.statvfs(self.top)
        self.assertEqual((usage.f_blocks * usage.f_frsize, usage.f_bavail), (8 * MIB, 0))

    def test_by_default_it_leaves_half_of_the_room_to_others(self):
        self.mount("--server", self.server("64M").url)
        self.assertEqual(self.fill(), 32)
        self.assertIn("--size", self.log.read_text())

    def test_full_servers_keep_what_was_synced_take_overwrites_and_recover(self):
        server = self.server("64M")
        self.mount("--server", server.url, "--size", "1G")
        self.assertEqual(os.statvfs(self.top).f_bavail * PAGE, 64 * MIB)
        count = self.fill()
        self.assertIn(count, range(60, 65))
        os.pwrite(self.open("0"), noise(MIB - 1, 999), 1)
        self.assertEqual(read_cold(self.top / "0"), noise(MIB)[:1] + noise(MIB - 1, 999))
        for i in range(1, count):
            self.assertEqual(read_cold(self.top / str(i)), noise(MIB, i))
            (self.top / str(i)).unlink()
        wait_until(lambda: granted_bytes(server) <= 16 * MIB, "the server to get its memory back")
        write_synced(self.top / "again", noise(48 * MIB))
        self.assertEqual(read_cold(self.top / "again"), noise(48 * MIB))

    def test_an_endless_writer_is_stopped(self):
        self.mount("--size", "4M")
        writer = subprocess.run(["cp", "/dev/zero", self.top / "zeros"], capture_output=True, text=True, timeout=120,
                                env={"LC_ALL": "C", "PATH": os.defpath})
        self.assertIn("No space left", writer.stderr)

    def test_the_writer_hears_of_refused_pages_and_they_are_not_read_as_zeros(self):
        self.mount("--size", "1M")
        path = self.top / "file"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT)
        os.write(descriptor, noise(MIB + PAGE))
        with self.assertRaises(OSError):
            os.close(os.open(path, os.O_RDONLY))
        self.assert_fails(errno.ENOSPC, os.close, descriptor)
        reader = self.open("file", os.O_RDONLY)
        os.posix_fadvise(reader, 0, 0, os.POSIX_FADV_DONTNEED)
        self.assertEqual(os.pread(reader, MIB, 0), noise(MIB + PAGE)[:MIB])
        self.assert_fails(errno.EIO, os.pread, reader, PAGE, MIB)

    def test_a_direct_write_fails_at_once(self):
        self.mount("--size", "8K")
        descriptor = self.open("file", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        self.assertEqual(os.write(descriptor, noise(2 * PAGE)), 2 * PAGE)
        self.assert_fails(errno.ENOSPC, os.write, descriptor, noise(PAGE))

    def test_fallocate_sets_room_aside(self):
        self.mount("--size", "4M")
        descriptor = self.open("reserved")
        self.assert_fails(errno.ENOSPC, calls.fallocate, descriptor, 0, 0, 1 << 60)
        calls.fallocate(descriptor, 0, 0, 3 * MIB)
        self.assertEqual(self.fill(), 1)
        os.write(descriptor, noise(3 * MIB))
        self.assertEqual(read_cold(self.top / "reserved"), noise(3 * MIB))

    def test_other_files_cannot_take_the_room_on_the_servers_that_fallocate_set_aside(self):
        self.mount("--server", self.server("32M").url, "--size", "1G")
        descriptor = self.open("reserved")
        calls.fallocate(descriptor, 0, 0, 20 * MIB)
        self.assertIn(self.fill(), range(10, 13))
        os.write(descriptor, noise(20 * MIB))
        self.assertEqual(read_cold(self.top / "reserved"), noise(20 * MIB))

    def test_a_file_of_refused_pages_does_not_look_like_a_hole(self):
        self.mount("--size", "1M")
        self.assertEqual(self.fill(), 1)
        self.assertGreater((self.top / "1").stat().st_blocks, 0)

    def test_the_spill_directory_takes_the_rest(self):
        self.mount("--server", self.server("64M").url, "--spill-dir", self.scratch)
        write_synced(self.top / "file", noise(80 * MIB))
        self.assertEqual(read_cold(self.top / "file"), noise(80 * MIB))
        status = self.status()
        self.assertGreater(status["spilled_bytes"], 40 * MIB)
        self.assertLess(status["servers"][0]["granted_bytes"], 44 * MIB)


class Servers(MountTest):
    def test_a_lost_server_costs_only_the_files_that_were_on_it(self):
        servers = {server.url: server for server in (self.server("48M"), self.server("48M"))}
        self.mount("--server", ",".join(servers), "--patience", "1", "--size", "1G")
        for i in range(100):
            write_synced(self.top / str(i), noise(MIB // 2, i))
        # The emptier one stays, so that there is room to write the lost files again.
        doomed = servers[max(self.status()["servers"], key=lambda server: server["stored_bytes"])["url"]]
        doomed.process.kill()
        lost = 0
        for i in range(100):
            try:
                self.assertEqual(read_cold(self.top / str(i)), noise(MIB // 2, i))
            except OSError as error:
                self.assertEqual(error.errno, errno.EIO)
                lost += 1
                os.truncate(self.top / str(i), 100)
                write_synced(self.top / str(i), b"anew")
                self.assertEqual(read_cold(self.top / str(i)), b"anew")
        self.assertIn(lost, range(1, 100))
        self.assertRegex(self.log.read_text(), f"(?m)^farheap: .*EIO.*{doomed.url}")
        self.assertIn(doomed.url, self.status()["loss"])

    def test_with_no_server_left_writes_fail_and_names_still_work(self):
        only = self.server()
        self.mount("--server", only.url, "--patience", "1")
        only.process.kill()
        self.assert_fails(errno.ENOSPC, write_synced, self.top / "file", noise(16 * MIB))
        (self.top / "file").rename(self.top / "other")
        self.assertEqual(os.listdir(self.top), ["other"])

    def test_a_stopped_server_delays_data_but_not_names(self):
        only = self.server()
        self.mount("--server", only.url)
        only.process.send_signal(signal.SIGSTOP)
        (self.scratch / "file").write_bytes(noise(24 * MIB))
        with subprocess.Popen(["cp", self.scratch / "file", self.top]) as writer:
            try:
                wait_until(lambda: self.status()["servers"][0]["state"] != "up", "the silence to be noticed")
                (self.top / "directory").mkdir()
                # Longer than a writer waits for servers that are merely full.
                self.assertRaises(subprocess.TimeoutExpired, writer.wait, 4)
            finally:
                only.process.send_signal(signal.SIGCONT)
        self.assertEqual(writer.returncode, 0)
        self.assertEqual(read_cold(self.top / "file"), noise(24 * MIB))

    def test_an_idle_mount_lets_a_server_drain(self):
        servers = self.server(), self.server()
        self.mount("--server", ",".join(server.url for server in servers))
        write_synced(self.top / "file", noise(32 * MIB))
        leaving = max(servers, key=granted_bytes)
        subprocess.run([FARHEAP, "drain", "--timeout", "60", leaving.url], check=True, capture_output=True)
        leaving.process.kill()
        self.assertEqual(read_cold(self.top / "file"), noise(32 * MIB))

    def overwrite_while_draining(self):
        wait_until(lambda: self.status()["servers"][0]["state"] == "draining", "the drain to begin")
        descriptor = self.open("file")
        for seed in (1, 2):
            os.pwrite(descriptor, noise(20 * MIB, seed), 0)
            self.assertEqual(read_cold(self.top / "file"), noise(20 * MIB, seed))

    def test_an_overwrite_waits_for_a_drain_with_nowhere_to_go_to_give_up(self):
        only = self.server()
        self.mount("--server", only.url)
        write_synced(self.top / "file", noise(20 * MIB))
        with subprocess.Popen([FARHEAP, "drain", only.url], stderr=subprocess.DEVNULL) as drain:
            self.overwrite_while_draining()
        self.assertEqual(drain.returncode, 1)

    def test_an_overwrite_survives_a_drain_that_never_gives_up(self):
        only = self.server()
        self.mount("--server", only.url, "--patience", "1")
        write_synced(self.top / "file", noise(20 * MIB))
        only.process.terminate()
        self.overwrite_while_draining()


if __name__ == "__main__":
    require_fuse()
    unittest.main()
