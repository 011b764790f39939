#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""`status`, `resize`, `top` and the metrics, against jobs that page."""

import http.client
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import termios
import unittest
from pathlib import Path

from tests.cli.commands import MIB, NOBODY, CommandTest, farheap, farheap_json, running_job
from tests.support.harness import FARHEAP, isolate_network, isolate_processes, require_userfaultfd, wait_until

IMPOSTOR = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0farheap/control/impostor")
listener.listen()
print(flush=True)
while True:
    with listener.accept()[0] as peer:
        peer.recv(100)
        peer.sendall(b'{"kind": "job", "pid": %s}' % sys.argv[1].encode())
"""


def status_once_paging(pid):
    wait_until(lambda: farheap_json("status", pid)["demand_misses"] > 500, "misses", 60)
    return farheap_json("status", pid)


def resident_bytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def first_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


class Status(CommandTest):
    def test_a_job_is_listed_and_described(self):
        with running_job(argument=b"\xff\x1b[2J") as pid:
            status = status_once_paging(pid)
            self.assertEqual((status["kind"], status["pid"], status["budget_bytes"]), ("job", pid, 16 * MIB))
            self.assertGreater(status["remote_bytes"], 24 * MIB)
            self.assertGreater(status["pages_written"], 0)
            self.assertIn(pid, [job["pid"] for job in farheap_json("status")])
            self.assertRegex(farheap("status").stdout, rf"{pid} .* 16 MiB .* 1 up .*python")
            text = farheap("status", pid).stdout
            self.assertRegex(text, r"(?s)miss latency +p50 .*Sizing .*--local \d+M would")
            self.assertNotIn("\x1b", text)
            reference = Path("docs/reference/statistics.md").read_text()
            self.assertEqual([key for key in status if f"`{key}`" not in reference], [])
        wait_until(lambda: farheap("status", pid).returncode != 0, "the job's end")
        self.assert_refused(farheap("status", pid), 1, f"no process {pid}")

    def test_a_descendant_that_never_attached_leads_to_its_job(self):
        script = f"{FARHEAP} status --json $$; true"
        result = farheap("run", "--assume-no-pinning", "--local", "64M", "--", "sh", "-c", 'sh -c "$0"; true', script)
        self.assertEqual(json.loads(result.stdout)["budget_bytes"], 64 * MIB)

    def test_a_process_outside_any_job_is_an_error(self):
        self.assert_refused(farheap("status", os.getpid()), 1, "no farheap job")

    @unittest.skipIf(os.geteuid() != 0, "only root can make namespaces")
    def test_a_job_in_a_container_is_found_by_its_outer_pid(self):
        for own_network in ((), ("--net",)):
            wrapper = ("unshare", "--pid", "--fork", "--mount-proc", *own_network)
            with self.subTest(own_network), running_job(wrapper=wrapper) as outer:
                self.assertEqual(farheap_json("status", first_child(outer))["pid"], first_child(outer))
                # That job's pid is 1, and so is that of this process's first ancestor.
                self.assert_refused(farheap("status", os.getpid()), 1, "no farheap job")

    def test_another_user_learns_and_changes_nothing(self):
        nobody = self.as_nobody()
        with running_job() as pid:
            self.assert_refused(farheap("status", pid, **nobody), 1, "another user")
            self.assert_refused(farheap("resize", pid, "--local", "8M", **nobody), 1, "another user")
            self.assertEqual(farheap("status", "--json", **nobody).stdout, "[]\n")
            self.assertEqual(farheap_json("status", pid)["budget_bytes"], 16 * MIB)

    def test_the_job_itself_refuses_another_user(self):
        if not ISOLATED:
            self.skipTest("only root can act as another user in a namespace of its own")
        with running_job():
            names = re.findall(r"@(farheap/control/\S+)", Path("/proc/net/unix").read_text())
            self.assertTrue(names)
            for name in names:
                with socket.socket(socket.AF_UNIX) as peer:
                    os.seteuid(NOBODY)
                    peer.connect_ex("\0" + name)
                    os.seteuid(0)
                    with self.assertRaises(OSError):
                        peer.sendall(b"status\n")
                        if not peer.recv(100):
                            raise ConnectionResetError

    def test_another_users_socket_cannot_claim_a_process(self):
        if not ISOLATED:
            self.skipTest("only root can act as another user in a namespace of its own")
        command = [sys.executable, "-c", IMPOSTOR, str(os.getpid())]
        with subprocess.Popen(command, user=NOBODY, cwd="/", stdout=subprocess.PIPE) as impostor:
            impostor.stdout.readline()
            result = farheap("status", os.getpid())
            impostor.kill()
        self.assert_refused(result, 1, "no farheap job")

    def test_metrics_are_served_and_documented(self):
        with socket.socket() as finder:
            finder.bind(("127.0.0.1", 0))
            port = finder.getsockname()[1]
        with running_job("--metrics", f"127.0.0.1:{port}") as pid:
            status_once_paging(pid)
            scraper = http.client.HTTPConnection("127.0.0.1", port)
            scraper.request("GET", "/metrics")
            text = scraper.getresponse().read().decode()
        self.assertRegex(text, r"(?m)^farheap_\w*pages_fetched_total [1-9]")
        checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
        self.assertEqual((checked.returncode, checked.stderr), (0, ""))
        misses = re.findall(r'(?m)^farheap_miss_\w+_seconds_(?:count|bucket{le="(?:\+Inf|8\.\d+)"}) (\d+)$', text)
        self.assertEqual(misses, misses[:1] * 4)
        reference = Path("docs/reference/statistics.md").read_text()
        self.assertEqual([name for name in re.findall(r"# TYPE (\w+)", text) if f"`{name}" not in reference], [])


class Resize(CommandTest):
    def test_memory_follows_the_budget_up_and_down(self):
        with running_job() as pid:
            self.assertIn("now 128 MiB; it was 16 MiB", farheap("resize", pid, "--local", "0.125g").stdout)
            wait_until(lambda: resident_bytes(pid) > 32 * MIB, "pages to come home", 60)
            self.assertEqual(farheap("resize", "--local=8M", pid).returncode, 0)
            wait_until(lambda: resident_bytes(pid) < 12 * MIB, "pages to leave", 60)
            self.assertEqual(farheap_json("status", pid)["budget_bytes"], 8 * MIB)

    def test_a_budget_can_become_a_share_or_automatic(self):
        with running_job() as pid:
            self.assert_refused(farheap("resize", pid, "--local", "0.0000001%"), 1, "too small")
            budgets = []
            for share in ("25%", "50%"):
                farheap("resize", pid, "--local", share)
                budgets.append(farheap_json("status", pid)["budget_bytes"])
            self.assertAlmostEqual(budgets[1], 2 * budgets[0], delta=8192)
            farheap("resize", pid, "--local", "auto")
            self.assertIn("(auto)", farheap("status", pid).stdout)


class Top(CommandTest):
    def test_without_a_terminal_it_prints_plain_rates_and_ends(self):
        with running_job() as pid:
            status_once_paging(pid)
            result = farheap("top", "--interval", "0.3", "--count", "3", pid)
        self.assertEqual((result.returncode, result.stdout.count(f"Job {pid}:")), (0, 3))
        self.assertRegex(result.stdout, r"faults +[1-9][\d.k]*/s")
        self.assertNotIn("\x1b", result.stdout)

    def test_it_gives_the_terminal_back_however_it_ends(self):
        with running_job() as pid:
            for ending in ("q", signal.SIGINT, signal.SIGTERM):
                with self.subTest(ending):
                    self.watch_and_end(pid, ending)

    def watch_and_end(self, pid, ending):
        screen, line = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, line)
        before = termios.tcgetattr(line)
        top = subprocess.Popen([FARHEAP, "top", str(pid)], stdin=line, stdout=line, env={"TERM": "xterm"})
        self.addCleanup(top.kill)

        def read_until(wanted):
            shown = b""
            while wanted not in shown:
                shown += os.read(screen, 65536)

        read_until(b"Job %d" % pid)
        self.assertNotEqual(termios.tcgetattr(line), before)
        if ending == "q":
            os.write(screen, b"q")
        else:
            top.send_signal(ending)
        read_until(b"\x1b[?25h\x1b[?1049l")
        self.assertEqual(top.wait(60), 0)
        self.assertEqual(termios.tcgetattr(line), before)


if __name__ == "__main__":
    isolate_processes()
    require_userfaultfd()
    ISOLATED = isolate_network()
    unittest.main()
