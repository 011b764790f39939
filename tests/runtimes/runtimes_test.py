#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Programs of a job that cannot take the preload or the agent as they are, and what a job loads."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from tests.paging.jobs import JobTest
from tests.support.harness import DIST, FARHEAP, RUN_FLAGS, may_trace, require_userfaultfd, status, wait_for_stats

STARTERS = "execve execveat fexecve execv execvp execvpe execl execlp execle posix_spawn posix_spawnp"


class ProgramTest(JobTest):
    def need_program(self, name):
        if not shutil.which(name):
            self.skipTest(f"{name} is not installed")

    def build(self, name, compiler="cc"):
        self.need_program(compiler)
        subprocess.run([compiler, "-O1", f"tests/runtimes/{name}.c", "-o", self.scratch / name], check=True)
        return str(self.scratch / name)


class Runtimes(ProgramTest):
    def need_tracing(self):
        if RUN_FLAGS or not may_trace():
            self.skipTest("paging without the preload needs Linux 6.8 and CAP_SYS_PTRACE")

    def test_a_musl_program_behind_a_shell_is_paged(self):
        self.need_tracing()
        self.pages(self.under_farheap("sh", "-c", '"$0" wait; exit $?', self.build("fill", "musl-gcc")))

    def test_a_program_under_valgrind_runs_with_one_warning(self):
        self.need_program("valgrind")
        program = self.build("fill")
        for tool in "none", "memcheck":
            with self.subTest(tool=tool):
                result = self.execute(self.under_farheap("valgrind", "-q", f"--tool={tool}", program))
                self.assertEqual((result.returncode, result.stdout), (0, "ok\n"))
                self.assertRegex(result.stderr, r"\Afarheap: .*under valgrind.*\n\Z")

    def test_a_hidden_preload_is_left_out_by_every_way_to_start_a_program(self):
        program = self.build("start")
        for function in STARTERS.split():
            with self.subTest(function=function):
                command = self.under_farheap(*self.unshare("--mount"), program, str(self.installed()), function)
                result = self.execute(command, env=os.environ | {"LD_PRELOAD": "libm.so.6"})
                self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "libm.so.6\n", ""))

    def test_a_program_from_which_the_preload_is_hidden_is_paged(self):
        self.need_tracing()
        script = f'mount -t tmpfs cover "{self.installed()}" && {self.build("fill")} wait'
        self.pages(self.under_farheap(*self.unshare("--mount"), "sh", "-c", script))

    def test_a_link_to_the_preload_says_that_it_does_nothing(self):
        link = self.scratch / "libfarheap_preload.so"
        link.symlink_to(DIST / "lib" / link.name)
        result = self.execute(["true"], env=os.environ | {"LD_PRELOAD": str(link), "FARHEAP_LOCAL": "8M"})
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, r"\Afarheap: all memory stays local: .*\n\Z")

    @staticmethod
    def installed():
        return (DIST / "lib/libfarheap_preload.so").resolve().parent


class Libraries(ProgramTest):
    def loaded_by_pager(self, *flags):
        job = self.hold(flags=flags)
        return Path(f"/proc/{status(job.pid)['pager_pid']}/maps").read_text()

    def test_a_job_loads_only_what_it_uses(self):
        if not may_trace():
            self.skipTest("this user may not read the pager's mappings")
        optional = re.compile(r"lib(curl|fuse3|gcrypt|ibverbs|isal|rdmacm|systemd)\.")
        self.assertEqual(optional.findall(subprocess.check_output(["ldd", FARHEAP], text=True)), [])
        self.assertEqual(optional.findall(self.loaded_by_pager()), [])
        self.assertEqual(set(optional.findall(self.loaded_by_pager("--encrypt"))), {"gcrypt"})

    def test_a_missing_library_is_named(self):
        (self.scratch / "libgcrypt.so.20").touch()
        command = self.under_farheap("true", flags=["--encrypt"])
        result = self.execute(command, env=os.environ | {"LD_LIBRARY_PATH": str(self.scratch)})
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, r"cannot load a library: .*libgcrypt")


class Browser(ProgramTest):
    def test_chromium_renders_a_page(self):
        self.need_program("chromium")
        page = self.scratch / "page.html"
        page.write_text("""<script>
            const numbers = Float64Array.from({length: 2e7}, (_, i) => i);
            document.write("the sum is " + numbers.reduce((a, b) => a + b));</script>""")
        offline = "background-networking", "component-update", "sync", "quic", "gpu"
        browser = ["chromium", "--headless", "--no-first-run", f"--user-data-dir={self.scratch / 'profile'}"]
        browser += [f"--disable-{name}" for name in offline] + ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser += ["--no-sandbox"] * (os.geteuid() == 0)
        run = [FARHEAP, "run", "--local", "128M", "--stats", self.stats, *RUN_FLAGS, "--"]
        result = self.execute([*run, *browser, "--dump-dom", Path(page).as_uri()])
        self.assertIn(f"the sum is {sum(range(20_000_000))}", result.stdout, result.stderr)
        stats = wait_for_stats(self.stats)
        self.assertGreater(min(stats["pages_evicted"], stats["pages_fetched"]), 1000)


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
