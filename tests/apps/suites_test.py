#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Test suites that we did not write pass under a budget small enough to page.

usage: suites_test.py cpython|stress-ng [NAME...]

Every test that passes natively must pass under farheap, and each module or stressor must page by itself.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.support import harness

SECONDS_FOR_A_RUN = 900
# A module, and regrtest's patterns for the part of it to run. The rest mostly sleeps.
CPYTHON = {
    "test_mmap": [],
    "test_threading": [],
    "test_subprocess": [],
    "test_multiprocessing_fork": [f"WithProcesses{name}" for name in ("TestProcess", "TestPool", "TestSharedCTypes")],
    "test_os": [],
    "test_signal": ["PosixTests", "WakeupSignalTests", "PendingSignalsTests", "RaiseSignalTest"],
    "test_gc": [],
}
STRESSORS = {
    "vm": "--vm-bytes 32M --vm-method all",
    "malloc": "--malloc-bytes 64K --malloc-max 2048 --malloc-touch",
    "mmap": "--mmap-bytes 32M",
    "mremap": "--mremap-bytes 32M",
    "madvise": "",
    "fork": "",
    "brk": "--brk-ops 100000",
}
# This stressor maps too little to attach to the pager, so ballast.c gives it a heap.
NEEDS_BALLAST = {"fork"}
# This one never reads its pages again.
NEVER_FETCHES = {"brk"}


def run(command: list[str], scratch: Path, budget: str | None) -> subprocess.CompletedProcess[str]:
    if budget:
        stats = ["--stats", str(scratch / "stats")]
        command = [harness.FARHEAP, "run", "--local", budget, *stats, *harness.RUN_FLAGS, "--", *command]
    return subprocess.run(
        ["timeout", "-k", "5", str(SECONDS_FOR_A_RUN), *command],
        cwd=scratch,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def passing_cpython_tests(module: str, scratch: Path, budget: str | None) -> tuple[set[str], str]:
    results = scratch / f"{budget}.xml"
    patterns = [f"--match={pattern}" for pattern in CPYTHON.get(module, [])]
    command = ["/usr/bin/python3", "-I", "-m", "test", "-W", f"--junit-xml={results}", *patterns, module]
    output = run(command, scratch, budget).stdout
    cases = ElementTree.parse(results).iter("testcase") if results.exists() else []
    unsuccessful = {"failure", "error", "skipped"}
    return {case.attrib["name"] for case in cases if not unsuccessful & {child.tag for child in case}}, output


def passing_stressors(name: str, scratch: Path, budget: str | None) -> tuple[set[str], str]:
    command = ["stress-ng", f"--{name}", "1", *STRESSORS.get(name, "").split(), "--verify", "--timeout", "3"]
    if name in NEEDS_BALLAST:
        ballast = str(scratch / "ballast.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "tests/apps/ballast.c", "-o", ballast], check=True)
        command = ["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $0" exec "$@"', ballast, *command]
    result = run([*command, "--metrics-brief", "--verbose"], scratch, budget)
    # stress-ng restarts a worker that crashes, and still reports success.
    worked = re.search(rf"\] {name} +[1-9]", result.stdout) and not re.search(" fail: |child died", result.stdout)
    return {name} if result.returncode == 0 and worked else set(), result.stdout


def main() -> int:
    cpython = sys.argv[1] == "cpython"
    if not (Path("/usr/lib/python3.11/test/test_mmap.py").exists() if cpython else shutil.which("stress-ng")):
        harness.skip(f"the tests of {sys.argv[1]} are not installed")
    harness.require_userfaultfd()
    passing = passing_cpython_tests if cpython else passing_stressors
    passed = failed = 0
    for name in sys.argv[2:] or (CPYTHON if cpython else STRESSORS):
        with harness.scratch_directory() as directory:
            scratch = Path(directory)
            native, native_output = passing(name, scratch, None)
            far, output = passing(name, scratch, "16M" if cpython else "8M")
            stats = harness.wait_for_stats(scratch / "stats")
        differences = sorted(native - far)
        if differences or not native:
            print(output[-6000:] if native else native_output[-6000:])
            print(f"FAIL {name}: {' '.join(differences[:10]) or 'nothing passes natively'}")
            failed += len(differences) or 1
        passed += len(native & far)
        expected = ["pages_evicted"] if name in NEVER_FETCHES else ["pages_evicted", "pages_fetched"]
        if idle := [key for key in expected if stats[key] == 0]:
            print(f"FAIL {name}: never paged: {' and '.join(idle)} == 0")
            failed += 1
        paging = f"{stats['pages_evicted']} pages evicted, {stats['pages_fetched']} fetched"
        print(f"{name}: {len(native)} pass natively, {len(native & far)} of them under farheap; {paging}", flush=True)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
