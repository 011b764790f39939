#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Mounting, unmounting, and what `farheap mount` refuses."""

import errno
import os
import select
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from tests.mount.mount import MIB, MountTest, is_mounted, noise, read_cold, require_fuse, write_synced
from tests.support.harness import DIST, FARHEAP, wait_until

needs_root = unittest.skipUnless(os.geteuid() == 0, "only root can do this")


class Command(MountTest):
    def assert_refused(self, words, pattern, wrapper=()):
        result = subprocess.run([*wrapper, FARHEAP, "mount", *words], capture_output=True, text=True, timeout=60)
        self.assertEqual((result.returncode, result.stdout), (125, ""), result.stderr)
        self.assertRegex(result.stderr, rf"\Afarheap: .*{pattern}.*\n\Z")

    def daemon(self):
        """A descriptor that becomes readable when the daemon ends."""
        descriptor = os.pidfd_open(self.status()["pid"])
        self.addCleanup(os.close, descriptor)
        return descriptor

    def assert_ends(self, daemon):
        self.assertTrue(select.select([daemon], [], [], 30)[0])

    def test_status_shows_the_mount_and_unmounting_ends_it(self):
        self.mount("--mode", "750")
        self.assertEqual(self.top.stat().st_mode, 0o40750)
        write_synced(self.top / "file", noise(MIB))
        read_cold(self.top / "file")
        self.await_status("remote_bytes", MIB)
        status = self.status()
        self.assertEqual([status[key] for key in ("kind", "files", "used_bytes", "pages_written", "pages_fetched")],
                         ["mount", 1, MIB, 256, 256])
        self.assertIn(str(self.top), subprocess.check_output([FARHEAP, "status"], text=True))
        daemon = self.daemon()
        subprocess.run(["fusermount3", "-u", self.top], check=True)
        self.assert_ends(daemon)
        self.assertEqual((os.listdir(self.top), self.log.read_text()), ([], ""))

    def test_it_keeps_the_owner_and_mode_of_its_directory(self):
        self.top.chmod(0o710)
        if os.geteuid() == 0:
            os.chown(self.top, 1234, 5678)
        before = self.top.stat()
        self.mount()
        after = self.top.stat()
        self.assertEqual((after.st_mode, after.st_uid, after.st_gid), (0o40710, before.st_uid, before.st_gid))

    def test_a_hangup_deletes_nothing(self):
        self.mount()
        write_synced(self.top / "file", noise(MIB))
        daemon = self.daemon()
        signal.pidfd_send_signal(daemon, signal.SIGHUP)
        self.assertFalse(select.select([daemon], [], [], 1)[0])
        self.assertEqual(read_cold(self.top / "file"), noise(MIB))

    def test_sigterm_unmounts_even_with_a_file_open(self):
        with subprocess.Popen([FARHEAP, "mount", "--foreground", self.top.name], cwd=self.scratch) as daemon:
            try:
                wait_until(lambda: is_mounted(self.top), "the mount")
                self.open(".", os.O_RDONLY)
            finally:
                daemon.terminate()
        self.assertEqual((daemon.returncode, is_mounted(self.top)), (0, False))

    def test_a_mount_that_is_there_or_was_killed_is_not_covered(self):
        self.mount()
        self.assert_refused([self.top], "already mounted")
        daemon = self.daemon()
        signal.pidfd_send_signal(daemon, signal.SIGKILL)
        self.assert_ends(daemon)
        self.assert_refused([self.top], "fusermount3 -u")

    def test_a_daemon_that_was_unmounted_lazily_leaves_its_successor_alone(self):
        self.mount()
        old = self.daemon()
        self.open(".", os.O_RDONLY)
        self.unmount()
        self.mount()
        write_synced(self.top / "file", b"kept")
        signal.pidfd_send_signal(old, signal.SIGTERM)
        self.assert_ends(old)
        self.assertEqual(read_cold(self.top / "file"), b"kept")

    @needs_root
    def test_a_daemon_can_be_killed_while_a_seek_waits_for_write_back(self):
        server = self.server()
        self.mount("--server", server.url)
        daemon, threads = self.daemon(), Path(f"/proc/{self.status()['pid']}/task")
        server.process.send_signal(signal.SIGSTOP)
        script = """import os
file = os.open("file", os.O_RDWR | os.O_CREAT)
while True:
    os.write(file, bytes(1 << 16))
    os.lseek(file, 0, os.SEEK_HOLE)
"""
        with subprocess.Popen([sys.executable, "-c", script], cwd=self.top, stderr=subprocess.DEVNULL) as seeker:
            try:
                wait_until(lambda: self.status()["servers"][0]["state"] != "up", "the silence to be noticed")
                wait_until(lambda: any(") D " in path.read_text() for path in threads.glob("*/stat")), "the flush")
                signal.pidfd_send_signal(daemon, signal.SIGKILL)
                self.assert_ends(daemon)
                self.assert_fails(errno.ENOTCONN, os.statvfs, self.top)
            finally:
                subprocess.run(["umount", "--force", "--lazy", "--no-canonicalize", self.top], check=True)
                seeker.kill()

    def test_options_may_touch_the_flag_and_nodiratime_is_obeyed(self):
        self.mount("-onoexec,size=8M", "-o", "nodiratime,lazytime")
        usage = os.statvfs(self.top)
        self.assertEqual((usage.f_flag & os.ST_NOEXEC, usage.f_blocks * usage.f_frsize), (os.ST_NOEXEC, 8 * MIB))
        os.utime(self.top, (1, 1))
        os.listdir(self.top)
        self.assertEqual(self.top.stat().st_atime, 1)

    def test_bad_arguments_get_one_line_and_leave_nothing_mounted(self):
        (self.scratch / "file").touch()
        for words, pattern in (([], "directory"), ([self.scratch / "absent"], "create the directory"),
                               ([self.scratch / "file"], "[Nn]ot a directory"), ([self.top, "--size", "1,5G"], "comma"),
                               ([self.top, "--size", "0"], "too small"), ([self.top, "--mode", "9"], "octal"),
                               ([self.top, "-o", "sise=1G"], "size"), ([self.top, "--log", self.scratch], "--log"),
                               ([self.top, "--server", f"shm://{self.scratch}/absent"], "absent")):
            with self.subTest(words):
                self.assert_refused(words, pattern)
                self.assertFalse(is_mounted(self.top))

    @needs_root
    def test_a_missing_device_gets_the_cure(self):
        without_devices = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
        self.assert_refused([self.top], "/dev/fuse.*modprobe fuse", without_devices)

    @needs_root
    def test_a_line_of_fstab_mounts_once(self):
        # mount(8) looks for the program only in the system's directories.
        shutil.copytree(DIST / "bin", self.scratch / "bin")
        table = self.scratch / "fstab"
        table.write_text(str(self.top).replace(" ", r"\040").join(
            ["farheap ", f" fuse.farheap server={self.server().url},size=8M,noexec,nofail,_netdev,x-note 0 0\n"]))
        script = """mount --bind bin /usr/local/bin && mount -a -T fstab && trap 'umount "$0"' EXIT &&
                    mount -a -T fstab && findmnt -rnb -o FSTYPE,SIZE,OPTIONS "$0" """
        found = subprocess.check_output(["unshare", "--mount", "sh", "-c", script, self.top], cwd=self.scratch,
                                        text=True, timeout=60)
        self.assertRegex(found, rf"\Afuse.farheap {8 * MIB} rw,nosuid,nodev,noexec.*\n\Z")

    @needs_root
    def test_suid_and_dev_can_be_asked_for(self):
        for options in ("suid,dev", "rw,allow-suid,allow-dev,dev,suid"):
            self.mount("-o", options)
            self.assertFalse(os.statvfs(self.top).f_flag & (os.ST_NOSUID | os.ST_NODEV))
            subprocess.run(["umount", self.top], check=True)

    @needs_root
    def test_a_write_clears_the_setgid_bit_unless_it_is_by_a_member(self):
        self.mount()
        for groups, mode in (([], 0o666), ([4242], 0o2666)):
            file = self.top / f"file{mode}"
            file.touch()
            os.chown(file, 0, 4242)
            file.chmod(0o2666)
            subprocess.run(["sh", "-c", f"echo text >>{file.name}"], cwd=self.top, user=65534, group=65534,
                           extra_groups=groups, check=True)
            self.assertEqual(file.stat().st_mode & 0o7777, mode)


if __name__ == "__main__":
    require_fuse()
    unittest.main()
