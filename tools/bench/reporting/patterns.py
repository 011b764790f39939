"""The access patterns: beside the floor, beside UMap, and under each kind of redundancy."""

import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from statistics import geometric_mean, median

from tests.support.harness import FARHEAP, Memserver
from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import MIB, PATTERNS, Options, output_of, touch

UMAP_MIB = 64


def beside_floor(options: Options) -> Blocks:
    rows = []
    for pattern in PATTERNS:
        pairs = [
            (float(output_of(["bazel-bin/tools/bench/floor", pattern, "256M"])), float(touch(pattern, 256).output))
            for _ in range(3 if options.short else 5)
        ]
        ratio = median(ours / floor for floor, ours in pairs)
        times = [f"{median(column):.2f}" for column in zip(*pairs)]
        rows.append([pattern, *times, f"{ratio:.2f}"])
    return {"floor": table(["pattern", "floor, µs", "farheap, µs", "ratio"], rows)}


def latency(_: Options) -> Blocks:
    blocks = {}
    with Memserver("tcp://127.0.0.1:0", "--capacity=256M") as server:
        transports: dict[str, list[str]] = {"shm": [], "tcp": [f"--server={server.url}"]}
        for name, flags in transports.items():
            rows = [
                [
                    row["name"],
                    f"{row['pages_per_second']:,.0f}",
                    f"{row['waited_share']:.1%}",
                    *[f"{wait:.1f}" for wait in row["wait_us"].values()],
                ]
                for row in json.loads(output_of([FARHEAP, "bench", "--json", *flags]))["results"]
            ]
            titles = [f"over `{name}://`", "pages a second", "waited", "p50, µs", "p90", "p99", "p99.9"]
            blocks[f"latency-{name}"] = table(titles, rows)
    return blocks


def umap_settings(pattern: str) -> dict[str, list[str]]:
    """Command prefixes, by what the table calls them. Large pages only move more bytes for scattered accesses."""
    settings = {}
    for kib in (256, 64, 1024, 4) if pattern.startswith(("scan", "stride")) else (4,):
        sizes = ["env", f"UMAP_PAGESIZE={kib << 10}", f"UMAP_BUFSIZE={UMAP_MIB * MIB // 4 // (kib << 10)}"]
        single = [*sizes, "UMAP_PAGE_FILLERS=1", "UMAP_PAGE_EVICTORS=1"]
        settings[f"{kib} KiB pages"] = sizes
        settings[f"{kib} KiB pages, 1+1 threads"] = single
        settings[f"{kib} KiB pages, one core"] = ["taskset", "1", *sizes]
        settings[f"{kib} KiB pages, 1+1 threads, one core"] = ["taskset", "1", *single]
    if pattern.startswith("scan"):
        for ahead in (16, 64):
            settings[f"4 KiB pages, {ahead} ahead"] = [*settings["4 KiB pages"], f"UMAP_READ_AHEAD={ahead}"]
    return settings


def fastest(commands: dict[str, list[str]]) -> str:
    """Most settings are many times slower than the best, so a run is given up at twice the shortest so far."""
    times, limit = {}, 600.0
    for name, command in commands.items():
        start = time.monotonic()
        with suppress(subprocess.TimeoutExpired):
            times[name] = float(output_of(command, limit))
            limit = min(limit, 2 * (time.monotonic() - start))
    return min(times, key=times.__getitem__)


def beside_umap(options: Options) -> Blocks:
    rows, gains = [], []
    for pattern in PATTERNS:
        program = ["bazel-bin/tools/bench/touch_umap", pattern, f"{UMAP_MIB}M", str(options.umap)]
        commands = {name: [*prefix, *program] for name, prefix in umap_settings(pattern).items()}
        best = fastest(commands)
        pairs = [(float(output_of(commands[best])), float(touch(pattern, UMAP_MIB).output)) for _ in range(3)]
        gains.append(median(theirs / ours for theirs, ours in pairs))
        times = [f"{median(column):.2f}" for column in zip(*pairs)]
        rows.append([pattern, best, *times, f"{gains[-1]:.2f}"])
    mean = geometric_mean(gains)
    rows.append(["geometric mean", "", "", "", f"{mean:.2f}"])
    return {"umap": table(["pattern", "UMap's best setting", "UMap, µs", "farheap, µs", "speed-up"], rows)}


def redundancy(options: Options) -> Blocks:
    modes = ["--redundancy=none", "--redundancy=copies=2", "--redundancy=4+2"]
    patterns = ["random-read", "random-write", "scan-read", "scan-write"]
    ratios: dict[tuple[str, str], list[float]] = {(mode, pattern): [] for mode in modes for pattern in patterns}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        servers = [stack.enter_context(Memserver(f"shm://{scratch}/{n}", "--capacity=256M")) for n in range(6)]
        flags = [f"--server={server.url}" for server in servers]
        for pattern in patterns * options.rounds:
            times = [float(touch(pattern, 128, flags=[*flags, mode]).output) for mode in modes]
            for mode, taken in zip(modes, times):
                ratios[mode, pattern].append(taken / times[0])
    rows = []
    for mode in modes[1:]:
        rows.append([f"`{mode.replace('=', ' ', 1)}`", *(f"{median(ratios[mode, name]):.2f}" for name in patterns)])
    return {"redundancy": table(["time relative to `none`", *patterns], rows)}


def encryption(options: Options) -> Blocks:
    patterns = ["random-read", "random-write", "scan-read", "scan-write"]
    ratios: dict[str, list[float]] = {pattern: [] for pattern in patterns}
    with Memserver("tcp://127.0.0.1:0", "--capacity=256M") as server:
        for pattern in patterns * options.rounds:
            clear, encrypted = (
                float(touch(pattern, 128, flags=[f"--server={server.url}", mode]).output)
                for mode in ("--no-encrypt", "--encrypt")
            )
            ratios[pattern].append(encrypted / clear)
    row = ["encrypted, as by default", *(f"{median(ratios[pattern]):.2f}" for pattern in patterns)]
    return {"encryption": table(["time relative to `--no-encrypt`", *patterns], [row])}
