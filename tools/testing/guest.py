"""Runs many tests in one boot of the test VM, since a boot costs more than most tests."""

import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tools.testing.bazel import Test
from tools.testing.report import SKIP_STATUS, Report

# As tools/vm-run names them. docs/reference/compatibility.md lists the same.
KERNELS = ("6.18.15", "6.1", "6.12.107", "6.12", "7.2.12", "7")
SECONDS_FOR_A_TEST = 1800
SECONDS_FOR_A_BOOT = 4800


def boot(kernel: str, processors: int, tests: list[Test]) -> subprocess.CompletedProcess[str]:
    script = "".join(
        f"echo '@@ begin {test.label}'; SECONDS=0; export TEST_TMPDIR=$(mktemp -d)\n"
        f"cd {shlex.quote(str(test.runfiles()))} && timeout -k 10 {SECONDS_FOR_A_TEST} {shlex.join(test.command())}\n"
        "printf '\\n@@ end %s %s\\n' $? $SECONDS; rm -rf $TEST_TMPDIR\n"
        for test in tests
    )
    machine = ["--kernel", kernel, "--cpus", str(processors), "--memory", "3072", "--timeout", str(SECONDS_FOR_A_BOOT)]
    nodes = 2 if any("kernel" in test.tags for test in tests) else 1
    command = ["tools/vm-run", *machine, "--nodes", str(nodes), "--", "bash", "-c", script]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")


def run_tests(plan: dict[str, list[Test]], report: Report) -> None:
    """`plan` gives the tests for each kernel."""
    if not shutil.which("apt-get"):
        report.add("the test VM", SKIP_STATUS, "its kernels come from Debian, and there is no apt-get", 0)
        return
    # Under emulation one processor serves a fault much faster than two do, so only races get two.
    chosen: dict[tuple[str, int], list[Test]] = {}
    for kernel, tests in plan.items():
        for test in tests:
            if not test.tags & {f"linux-{k}" for k in KERNELS if k != kernel}:
                chosen.setdefault((kernel, 2 if "two-processors" in test.tags else 1), []).append(test)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        boots = list(pool.map(lambda guest: boot(guest[0], guest[1], chosen[guest]), chosen))
    for ((kernel, _), tests), booted in zip(chosen.items(), boots):
        output = booted.stdout
        for test in tests:
            name = f"{test.label} (VM, Linux {kernel})"
            pattern = rf"^@@ begin {re.escape(test.label)}\n(.*?)^@@ end (\d+) (\d+)$"
            if ended := re.search(pattern, output, re.MULTILINE | re.DOTALL):
                report.add(name, int(ended[2]), ended[1], int(ended[3]))
            elif booted.returncode == SKIP_STATUS:
                report.add(name, SKIP_STATUS, output, 0)
            else:
                report.add(name, 1, f"{output}\nthe VM stopped before this test ended", 0)
