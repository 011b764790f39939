#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""What programs expect of tmpfs, beyond what the model test draws."""

import ctypes
import errno
import fcntl
import mmap
import os
import socket
import stat
import subprocess
import unittest

from tests.mount import calls
from tests.mount.mount import MIB, PAGE, MountTest, forget_pages, noise, read_cold, require_fuse
from tests.support.harness import wait_until

NOBODY = 65534


class Files(MountTest):
    def setUp(self):
        super().setUp()
        self.mount()

    def test_an_unlinked_file_lasts_until_it_is_closed(self):
        with (self.top / "file").open("w+b", buffering=0) as file:
            (self.top / "file").unlink()
            file.write(noise(MIB))
            forget_pages(file.fileno())
            self.assertEqual(os.pread(file.fileno(), MIB, 0), noise(MIB))
            self.assertEqual((os.listdir(self.top), os.fstat(file.fileno()).st_nlink), ([], 0))
        self.await_status("used_bytes", 0)

    def test_a_temporary_file_can_be_given_a_name(self):
        descriptor = self.open(".", os.O_RDWR | os.O_TMPFILE)
        os.write(descriptor, b"kept")
        self.assertEqual((os.listdir(self.top), os.fstat(descriptor).st_nlink), ([], 0))
        os.link(f"/proc/self/fd/{descriptor}", "named", dst_dir_fd=self.open(".", os.O_RDONLY))
        self.assertEqual((read_cold(self.top / "named"), os.fstat(descriptor).st_nlink), (b"kept", 1))

    def test_a_sparse_file_costs_only_its_data_and_shows_it_before_write_back(self):
        descriptor, far_out = self.open("sparse"), 1 << 50
        os.pwrite(descriptor, noise(3 * PAGE), far_out)
        os.ftruncate(descriptor, 2 * far_out)
        self.assertEqual(os.lseek(descriptor, 0, os.SEEK_DATA), far_out)
        self.assertEqual(os.lseek(descriptor, far_out, os.SEEK_HOLE), far_out + 3 * PAGE)
        calls.fallocate(descriptor, calls.PUNCH_HOLE, far_out + 1, 2 * PAGE)
        self.assertEqual(os.lseek(descriptor, far_out, os.SEEK_HOLE), far_out + PAGE)
        self.assert_fails(errno.ENXIO, os.lseek, descriptor, far_out + 3 * PAGE, os.SEEK_DATA)
        self.assertEqual(os.fstat(descriptor).st_blocks * 512, 2 * PAGE)

    def test_a_shared_mapping_outlives_its_descriptor(self):
        with (self.top / "mapped").open("w+b") as file:
            file.truncate(MIB)
            mapped = mmap.mmap(file.fileno(), MIB)
        mapped[:] = noise(MIB)
        mapped.close()
        self.assertEqual(read_cold(self.top / "mapped"), noise(MIB))

    def test_a_sparse_archive_has_data_that_is_not_written_back(self):
        os.mknod(self.top / "old")
        self.assertEqual((self.top / "old").stat().st_blocks, 0)
        for name in ("new", "old"):
            # Started first, since a child that closes the file's descriptor writes it back.
            with subprocess.Popen(["sh", "-c", 'read _; tar -Scf - "$0" | tar -xOf -', name], cwd=self.top,
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tar:
                os.write(self.open(name), noise(4 * PAGE))
                self.assertEqual(tar.communicate(b"\n")[0], noise(4 * PAGE))

    def test_blocks_count_what_a_mapping_wrote(self):
        path = self.top / "mapped"
        with path.open("w+b") as file:
            file.truncate(MIB)
            address = calls.map_shared(file.fileno(), MIB)
        ctypes.memset(address, 1, MIB)
        self.assertGreater(path.stat().st_blocks, 0)
        calls.unmap(address, MIB)
        wait_until(lambda: path.stat().st_blocks * 512 == MIB, "the blocks to be counted")

    def test_fifos_and_sockets_carry_data(self):
        os.mkfifo(self.top / "fifo")
        fifo = self.open("fifo", os.O_RDWR)
        os.write(fifo, b"piped")
        self.assertEqual(os.read(fifo, 9), b"piped")
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
            receiver.bind(str(self.top / "socket"))
            receiver.sendto(b"sent", str(self.top / "socket"))
            self.assertEqual(receiver.recv(9), b"sent")

    def test_locks_exclude_others(self):
        first, second = self.open("locked"), self.open("locked")
        fcntl.flock(first, fcntl.LOCK_EX)
        self.assert_fails(errno.EAGAIN, fcntl.flock, second, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.lockf(first, fcntl.LOCK_EX, 10)
        for start, status in ((5, 1), (10, 0)):
            script = f"import fcntl; fcntl.lockf({second}, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, {start})"
            other = subprocess.run(["/usr/bin/python3", "-c", script], pass_fds=[second], capture_output=True)
            self.assertEqual(other.returncode, status)

    def test_extended_attributes(self):
        descriptor, value = self.open("file"), noise(60000)
        self.assert_fails(errno.ENODATA, os.setxattr, descriptor, "user.a", b"", os.XATTR_REPLACE)
        os.setxattr(descriptor, "user.a", value)
        os.setxattr(descriptor, "user.empty", b"")
        self.assert_fails(errno.EEXIST, os.setxattr, descriptor, "user.a", b"", os.XATTR_CREATE)
        self.assert_fails(errno.ENOTSUP, os.setxattr, descriptor, "other.a", b"")
        self.assertEqual([os.getxattr(descriptor, name) for name in sorted(os.listxattr(descriptor))], [value, b""])
        os.removexattr(descriptor, "user.a")
        self.assert_fails(errno.ENODATA, os.getxattr, descriptor, "user.a")

    def test_a_listing_survives_the_deletion_of_what_it_has_shown(self):
        names = {b"\xff\n%d" % i for i in range(3000)} | {b"n" * 255}
        for name in names:
            os.mknod(bytes(self.top) + b"/" + name)
        self.assert_fails(errno.ENAMETOOLONG, os.mknod, self.top / ("n" * 256))
        self.assertEqual(self.status()["pages_written"], 0)
        for entry in os.scandir(bytes(self.top)):
            names.remove(entry.name)
            os.unlink(entry)
        self.assertEqual(names, set())
        self.await_status("files", 0)

    def test_a_write_moves_the_time_but_its_write_back_does_not(self):
        descriptor = self.open("file")
        os.utime(descriptor, (1, 1))
        os.write(descriptor, b"new")
        self.assertGreater(os.fstat(descriptor).st_mtime, 1)
        os.utime(descriptor, ns=(2, 3))
        os.fsync(descriptor)
        self.assertEqual(os.fstat(descriptor).st_mtime_ns, 3)

    @unittest.skipUnless(os.geteuid() == 0, "only root can act as another user")
    def test_another_user_meets_the_permissions(self):
        def as_nobody(script):
            return subprocess.run(["sh", "-c", script], cwd=self.top, user=NOBODY, group=NOBODY, extra_groups=[],
                                  capture_output=True).returncode == 0

        self.top.chmod(0o1777)
        os.chmod(self.open("secret"), 0o600)
        self.assertFalse(as_nobody("cat secret") or as_nobody("rm -f secret"))
        self.assertTrue(as_nobody("echo > mine"))
        self.assertEqual((self.top / "mine").stat().st_uid, NOBODY)
        descriptor = self.open("program")
        for change in ("echo >> program", "truncate -s 0 program", "fallocate -l 1 program"):
            os.chmod(descriptor, 0o6777)
            self.assertTrue(as_nobody(change))
            self.assertEqual(stat.S_IMODE(os.fstat(descriptor).st_mode), 0o777, change)


if __name__ == "__main__":
    require_fuse()
    unittest.main()
