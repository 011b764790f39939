#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""`status`, `drain` and `doctor`, against real servers."""

import contextlib
import json
import os
import pwd
import select
import socket
import sys
import threading
import unittest
from pathlib import Path

from tests.cli.commands import MIB, CommandTest, farheap, farheap_json, running_job
from tests.support.harness import Memserver, isolate_network, isolate_processes, require_userfaultfd, wait_until

KEY = b"sixteen or more bytes"


def server(*flags, capacity="128M"):
    return Memserver("tcp://127.0.0.1:0", "--capacity", capacity, *flags)


@contextlib.contextmanager
def faulty_link(url, spoil):
    """Give a URL that leads to `url`, with each large piece passed through `spoil`."""
    def relay(near):
        with near, socket.create_connection(("127.0.0.1", url.split(":")[-1])) as far, contextlib.suppress(OSError):
            while piece := (source := select.select([near, far], [], [])[0][0]).recv(MIB):
                (far if source is near else near).sendall(spoil(piece) if len(piece) > 1500 else piece)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


class Status(CommandTest):
    def test_a_server_says_whose_memory_it_holds_but_not_the_arguments(self):
        with server() as donor, running_job("--server", donor.url, argument="secret") as pid:
            report = farheap_json("status", donor.url)
            text = farheap("status", donor.url).stdout
        (session,) = report["sessions"]
        self.assertEqual([session[key] for key in ("host", "user", "pid", "program")],
                         [socket.gethostname(), pwd.getpwuid(os.geteuid()).pw_name, pid, Path(sys.executable).name])
        self.assertEqual(f"farheap {report['version']}\n", farheap("--version").stdout)
        self.assertIn(session["program"], text)
        self.assertNotIn("secret", text + json.dumps(report))

    def test_several_servers_make_one_table(self):
        down = f"tcp://127.0.0.1:{self.unserved_port()}"
        with server(capacity="8M") as one, server(capacity="4M") as two:
            self.assertEqual([each["capacity_bytes"] for each in farheap_json("status", one.url, two.url)],
                             [8 * MIB, 4 * MIB])
            total = r"\ntotal +2 up +0 B +12 MiB"
            self.assertRegex(farheap("top", "--interval=0.1", f"{one.url},{two.url}").stdout, total)
            self.assertRegex(farheap("doctor", "--server", f"{one.url},{two.url}").stdout, total)
            result = farheap("status", one.url, down, two.url)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, rf"(?s){down} +unreachable.*{total}")

    def test_lines_in_a_log_file_carry_the_time(self):
        log = self.scratch / "log"
        with server("--grace=5") as donor, running_job("--server", donor.url, "--patience=30", f"--log={log}"):
            self.assertRegex(log.read_text(), r"\Afarheap: \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ --patience is")

    def test_a_server_reports_its_clients_and_their_memory(self):
        with server() as donor:
            idle = farheap_json("status", donor.url)
            self.assertEqual((idle["capacity_bytes"], idle["used_bytes"], idle["clients"]), (128 * MIB, 0, 0))
            with running_job("--server", donor.url) as pid:
                busy = farheap_json("status", donor.url)
                self.assertEqual(busy["clients"], 1)
                self.assertGreater(busy["used_bytes"], 24 * MIB)
                self.assertRegex(farheap("status", donor.url).stdout, rf"MiB +connected .*{pid}")
                self.assertIn("of 128 MiB", farheap("top", "--interval", "0.1", donor.url).stdout)

    def test_every_command_needs_the_key_however_its_file_ends(self):
        with server("--key-file", self.key_file("server", KEY)) as donor:
            for ending in (b"", b"\n", b"\r\n"):
                key = self.key_file("client", KEY + ending)
                self.assertEqual(farheap("status", "--key-file", key, donor.url).returncode, 0)
            wrong = self.key_file("wrong", KEY + b"!")
            for command in ("status", "top", "drain"):
                self.assert_refused(farheap(command, donor.url), 1, "key")
                self.assert_refused(farheap(command, "--key-file", wrong, donor.url), 1, "key")
            self.assertFalse(farheap_json("status", "--key-file", key, donor.url)["draining"])

    def test_a_server_that_is_not_there_is_named(self):
        url = f"tcp://127.0.0.1:{self.unserved_port()}"
        for command in ("status", "drain"):
            self.assert_refused(farheap(command, url), 1, url)


class Drain(CommandTest):
    def test_pages_move_to_another_server_under_a_running_job(self):
        with server() as one, server() as other, running_job("--server", one.url, "--server", other.url):
            first = max(one, other, key=lambda each: farheap_json("status", each.url)["used_bytes"])
            self.assertGreater(farheap_json("status", first.url)["used_bytes"], 0)
            result = farheap("drain", first.url)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(farheap_json("status", first.url)["used_bytes"], 0)
            first.process.kill()

    def test_a_job_with_nowhere_to_go_is_named_and_loses_nothing(self):
        with server() as only, running_job("--server", only.url) as pid:
            self.assert_refused(farheap("drain", "--timeout", "1", only.url), 1, rf"{pid}.* holds \d")
            wait_until(lambda: not farheap_json("status", only.url)["draining"], "the server to serve again")


class Doctor(CommandTest):
    def last_finding(self, url, *flags):
        result = farheap("doctor", "--json", "--server", url, *flags)
        report = json.loads(result.stdout)
        self.assertEqual(result.returncode, 0 if report["ok"] else 1)
        return "{status}: {message} => {fix}".format(**report["findings"][-1])

    def test_a_good_server_is_timed_and_left_as_it_was(self):
        key = self.key_file("key", KEY)
        for listen in ("tcp://127.0.0.1:0", f"shm://{self.scratch}/socket"):
            with self.subTest(listen), Memserver(listen, "--capacity", "8M", "--key-file", key) as donor:
                self.assertRegex(self.last_finding(donor.url, "--key-file", key), r"^ok: .*latency .* \(p99\)")
                text = farheap("doctor", "--server", donor.url, "--key-file", key).stdout
                self.assertRegex(text, "ok +server-resume")
                self.assertRegex(self.last_finding(donor.url), "^error: .*key.* => .*--key-file")
                wait_until(lambda: farheap_json("status", "--key-file", key, donor.url)["used_bytes"] == 0, "release")

    def test_a_server_that_is_not_there_blocks_use(self):
        self.assertRegex(self.last_finding(f"tcp://127.0.0.1:{self.unserved_port()}"), "^error: .*memserver --listen")

    def test_a_server_that_lends_nothing_blocks_use(self):
        with server(capacity="8M") as donor:
            with running_job("--server", donor.url, "--spill-dir", str(self.scratch)):
                self.assertRegex(self.last_finding(donor.url), "^error: .*is full => .*--capacity")
            self.assertEqual(farheap("drain", donor.url).returncode, 0)
            self.assertRegex(self.last_finding(donor.url), "^error: .*drained.* => .*restart")

    def test_a_link_that_drops_large_packets_is_called_an_mtu_mismatch(self):
        with server() as donor, faulty_link(donor.url, lambda piece: b"") as url:
            self.assertRegex(self.last_finding(url), "^error: .*MTU mismatch.* => .*ping -M do")

    def test_a_link_that_changes_bytes_is_caught(self):
        with server() as donor, faulty_link(donor.url, lambda piece: piece[:999] + b"\xff" + piece[1000:]) as url:
            self.assertRegex(self.last_finding(url), "^error: .*other bytes came back")


if __name__ == "__main__":
    isolate_processes()
    require_userfaultfd()
    isolate_network()
    unittest.main()
