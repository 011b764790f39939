"""What farheap's threads do with their processor time, by sampling with perf."""

import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, median

from tests.support.harness import FARHEAP, RUN_FLAGS, wait_for_stats
from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import MIB, TOUCH, Options, output_of, under_farheap
from tools.bench.reporting.programs import PROGRAMS

MICROSECONDS_OF_A_SAMPLE = 500
PARTS = ["deciding", "copies and checks", "polling", "agent", "other"]
# The work that the deciding thread shares with the workers, or does alone for a single page.
ON_PAGES = ("WorkerThreads::", "PageIns::Run", "PageVerifier::", "Userfault::Fill", "ShmTransport::Advance")
POLLING = ("sched_yield", "Userfault::Readable", "epoll_wait", "SpinPolicy::")


def part_of(thread: str, is_first_thread: bool, stack: str) -> str | None:
    if thread == "farheap-agent":
        return "agent"
    if thread == "farheap-worker":
        return "copies and checks"
    if thread == "farheap-waker":
        return "polling"
    if thread != "farheap-pager" or not is_first_thread:
        return "other" if thread.startswith(("farheap", "memserver")) else None
    if any(name in stack for name in ON_PAGES):
        return "copies and checks"
    return "polling" if any(name in stack for name in POLLING) else "deciding"


def profile(command: Sequence[str]) -> Counter[str]:
    """Microseconds by part."""
    parts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        data = f"{scratch}/perf.data"
        period = str(MICROSECONDS_OF_A_SAMPLE * 1000)
        output_of(["perf", "record", "-qag", "-e", "cpu-clock", "-c", period, "-o", data, "--", *command])
        script = ["perf", "script", "-i", data, "-F", "comm,pid,tid,ip,sym", "--no-inline"]
        samples = subprocess.run(script, check=True, capture_output=True, text=True, errors="replace").stdout
    for sample in samples.strip().split("\n\n"):
        heading, _, stack = sample.strip().partition("\n")
        thread, ids = heading.rsplit(maxsplit=1)
        if part := part_of(thread.strip(), len(set(ids.split("/"))) == 1, stack):
            parts[part] += MICROSECONDS_OF_A_SAMPLE
    return parts


def of_program(name: str) -> list[float]:
    with tempfile.NamedTemporaryFile() as report:
        flags = [f"--flag={flag}" for flag in RUN_FLAGS]
        parts = profile(["tests/apps/run", "--timing", f"--farheap={FARHEAP}", *flags, f"--json={report.name}",
                         "--only", name])
        pages = json.loads(Path(report.name).read_text())[0]["trial"]["stats"]["pages_fetched"]
    return [parts[part] / pages for part in PARTS]


def of_pattern(arguments: Sequence[str], unit: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "stats.json")
        parts = profile([*under_farheap(64 * MIB, [f"--stats={path}"]), TOUCH, *arguments])
        count = wait_for_stats(path)[unit]
    return [parts[part] / count for part in PARTS]


def row(name: str, times: Sequence[float]) -> list[str]:
    return [name, *(f"{time:.2f}" for time in (*times, sum(times)))]


def cpu(options: Options) -> Blocks:
    programs = {name: of_program(name) for name in PROGRAMS}
    rows = [row(name, times) for name, times in programs.items()]
    rows.append(["geometric mean", *[""] * len(PARTS), f"{geometric_mean(map(sum, programs.values())):.2f}"])
    patterns = {
        "`scan-read`": (["scan-read", "256M"], "pages_fetched"),
        "`scan-write`": (["scan-write", "256M"], "pages_fetched"),
        "`random-read` by 32 threads": (["random-read", "256M", "32", "10000"], "demand_misses"),
    }
    for name, (arguments, unit) in patterns.items():
        runs = [of_pattern(arguments, unit) for _ in range(min(options.rounds, 3))]
        rows.append(row(name, [median(times) for times in zip(*runs)]))
    return {"cpu": table(["µs for each fetched page", *PARTS, "all"], rows)}
