"""The real programs of tests/apps: their slowdown, and how well one run foretells the misses of another."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from tests.support.harness import FARHEAP, RUN_FLAGS
from tools.bench.reporting import plot
from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import MIB, TOUCH, Options, output_of, page

PROGRAMS = ["gxx", "java", "memcached", "node", "python", "redis", "sort", "sqlite"]
# The policy's constants were not fitted to these.
HELD_OUT = ["heat", "perl", "xz"]
FITS = 200  # A budget, in percent of the native peak, that nothing reaches.

Stats = dict[str, Any]
# Rows of `tests/apps/run --json`, one for each round, by the percentage that was local.
Trials = dict[int, list[dict[str, Any]]]


def run_program(name: str, percents: list[int], rounds: int) -> Trials:
    trials: Trials = defaultdict(list)
    with tempfile.NamedTemporaryFile() as report:
        command = ["tests/apps/run", "--timing", f"--farheap={FARHEAP}", *(f"--flag={flag}" for flag in RUN_FLAGS)]
        for _ in range(rounds):
            output_of([*command, f"--json={report.name}", "--only", name, "--percent", *map(str, percents)])
            for row in json.loads(Path(report.name).read_text()):
                if row["verdict"] != "pass":
                    raise RuntimeError(f"{name}: {row['reason']}")
                trials[row["percent"]].append(row)
    return trials


def slowdown(rows: list[dict[str, Any]]) -> float:
    return float(median(row["trial"]["seconds"] / row["native"]["seconds"] for row in rows))


def added_for_a_miss(row: dict[str, Any]) -> float:
    """In microseconds."""
    return float((row["trial"]["seconds"] - row["native"]["seconds"]) * 1e6 / row["trial"]["stats"]["demand_misses"])


def slowdown_table(results: dict[str, Trials], percents: list[int]) -> str:
    rows = []
    for name, trials in results.items():
        native, stats = trials[50][0]["native"], trials[50][0]["trial"]["stats"]
        rows.append(
            [
                name,
                f"{median(row['native']['seconds'] for row in trials[50]):.2f}",
                f"{native['peak_rss'] / MIB:.0f}",
                *(f"{slowdown(trials[percent]):.2f}" if percent in trials else "" for percent in percents),
                *(f"{stats[key]:,}" for key in ("demand_misses", "pages_fetched")),
                f"{median(added_for_a_miss(row) for row in trials[50]):.0f}",
            ]
        )
    mean = ["geometric mean", "", ""]
    for percent in percents:
        slowdowns = [slowdown(trials[percent]) for trials in results.values() if percent in trials]
        mean.append(f"{geometric_mean(slowdowns):.2f}" if len(slowdowns) == len(results) else "")
    rows.append([*mean, "", "", ""])
    shares = ["all fits" if percent == FITS else f"{percent}% local" for percent in percents]
    at_half = ["misses at 50%", "pages fetched at 50%", "µs added for a miss"]
    return table(["program", "native, s", "peak, MiB", *shares, *at_half], rows)


def estimate(stats: Stats, budget: int) -> float:
    points = [(point["budget_bytes"], point["misses"]) for point in stats["miss_curve"]]
    for (low, at_low), (high, at_high) in zip(points, points[1:]):
        if budget <= high:
            return float(at_low + (at_high - at_low) * (budget - low) / (high - low))
    return float(points[-1][1])


def curve_row(name: str, runs: dict[int, Stats], steps: list[tuple[int, int]]) -> list[str]:
    cells = [name]
    for small, large in steps:
        real = runs[large]["demand_misses"]
        guess = estimate(runs[small], runs[large]["budget_bytes"])
        cells.append(f"{guess / real - 1:+.0%}" if real else f"{guess:,.0f} for 0")
    return cells


def curve_table(results: dict[str, Trials], percents: list[int]) -> str:
    steps = [(small, large) for small, large in ((25, 50), (50, 75)) if {small, large} <= set(percents)]
    zipf = {percent: page([TOUCH, "zipf-read", "256M"], 256 * MIB * percent // 100).stats for percent in percents[:-1]}
    rows = [curve_row("zipf-read", zipf, steps)]
    for name in PROGRAMS:
        rows.append(curve_row(name, {share: runs[0]["trial"]["stats"] for share, runs in results[name].items()}, steps))
    return table(["error of the estimate", *(f"{large}% from a run at {small}%" for small, large in steps)], rows)


def programs(options: Options) -> Blocks:
    percents = [50, 75, FITS] if options.short else [25, 50, 75, FITS]
    results = {name: run_program(name, percents, 1) for name in PROGRAMS}
    if not options.short:
        results |= {name: run_program(name, [50, 75, FITS], 1) for name in HELD_OUT}
        for name, trials in results.items():
            trials[50] += run_program(name, [50], 2)[50]
    curves = {name: {min(share, 100): slowdown(rows) for share, rows in runs.items()} for name, runs in results.items()}
    options.document.with_name("slowdown.svg").write_text(plot.slowdowns(curves))
    return {"programs": slowdown_table(results, percents), "miss-curve": curve_table(results, percents)}
