"""What farheap costs a job that does not need it, and how it scales with threads and heap size."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.harness import FARHEAP, Memserver
from tools.bench.reporting.delay import delayed
from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import MIB, TOUCH, Options, output_of, touch, under_farheap

IDLE_SECONDS = 5
IDLE_JOB = "data = bytearray(b'x') * (64 << 20); data.count(0); print(flush=True); input()"


def seconds(command: list[str]) -> float:
    start = time.monotonic()
    output_of(command)
    return time.monotonic() - start


def beside_native(what: str, command: list[str], rounds: int) -> list[str]:
    pairs = [(seconds(command), seconds([*under_farheap(1024 * MIB), *command])) for _ in range(rounds)]
    ratio = median(ours / native for native, ours in pairs)
    return [what, f"{ratio:.2f}"]


def threads_row(rounds: int) -> list[str]:
    with Memserver("tcp://127.0.0.1:0", "--capacity=256M") as server, delayed(server.url, 0.001) as url:

        def access_time(threads: int) -> float:
            return float(touch("random-read", 64, str(threads), "1000", flags=[f"--server={url}"]).output)

        gain = median(access_time(1) / access_time(8) for _ in range(rounds))
    return ["misses a second with 8 threads, relative to 1, over TCP with 1 ms added", f"{gain:.2f}"]


def two_threads_row(rounds: int) -> list[str]:
    def access_time(threads: int) -> float:
        return float(touch("random-read", 128, str(threads), "50000").output)

    gain = median(access_time(1) / access_time(2) for _ in range(rounds))
    return ["misses a second with 2 threads, relative to 1", f"{gain:.2f}"]


def heap_rows(rounds: int) -> list[list[str]]:
    pairs = [[touch("random-read", mib, "1", "100000") for mib in (256, 4096)] for _ in range(rounds)]
    ratio = median(float(large.output) / float(small.output) for small, large in pairs)
    pager = max(large.stats["pager_peak_rss_bytes"] for _, large in pairs) / MIB
    return [
        ["a random read in a 4 GiB heap, relative to a 256 MiB one", f"{ratio:.2f}"],
        ["the pager's peak memory with that heap, MiB", f"{pager:.1f}"],
    ]


def crowd_row(what: str, few: tuple[int, int], many: tuple[int, int], rounds: int) -> list[str]:
    """Each size is a count of threads or children, and a budget in MiB."""

    def time_of(count: int, mib: int) -> float:
        return seconds([*under_farheap(mib * MIB), "bazel-bin/tests/paging/crowd", what, str(count)])

    ratio = median(time_of(*many) / time_of(*few) for _ in range(rounds))
    return [f"the time of {many[0]:,} {what}, relative to {few[0]}, each with the same work", f"{ratio:.1f}"]


def cpu_nanoseconds(pids: list[int]) -> int:
    files = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    if not files:
        raise RuntimeError("this kernel keeps no scheduler statistics")
    return sum(int(path.read_text().split()[0]) for path in files)


def idle_row() -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, Memserver(f"shm://{scratch}/server", "--capacity=256M") as server:
        command = [*under_farheap(16 * MIB, [f"--server={server.url}"]), "/usr/bin/python3", "-c", IDLE_JOB]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            assert job.stdout
            job.stdout.readline()
            pager = json.loads(output_of([FARHEAP, "status", "--json", str(job.pid)]))["pager_pid"]
            pids = [job.pid, pager, server.process.pid]
            time.sleep(2)
            before = cpu_nanoseconds(pids)
            time.sleep(IDLE_SECONDS)
            used = (cpu_nanoseconds(pids) - before) / 1e6
            job.communicate(b"\n")
    what = f"CPU time of an idle job, its pager and its memserver in {IDLE_SECONDS} s, ms"
    return [what, f"{used:.2f}"]


def overheads(options: Options) -> Blocks:
    rounds = 5 if options.short else 11
    shell_loop = ["bash", "-c", "for ((i = 0; i < 1000; i++)); do /bin/true; done"]
    rows = [
        beside_native("filling and reading 512 MiB that fit the budget", [TOUCH, "zipf-read", "512M"], rounds),
        beside_native("a shell loop of 1,000 `/bin/true`", shell_loop, rounds),
        two_threads_row(options.rounds),
        threads_row(min(options.rounds, 3)),
        crowd_row("threads", (100, 6), (1000, 62), options.rounds),
        crowd_row("children", (10, 32), (100, 32), options.rounds),
        *heap_rows(min(options.rounds, 3)),
        idle_row(),
    ]
    return {"overheads": table(["what", "measured"], rows)}
