"""Stalls and traffic beside Linux's swap over NVMe-oF, both over Soft-RoCE in the test VM."""

import json
from statistics import geometric_mean

from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import MIB, Options, output_of

DIVISOR = 16  # The guest is emulated, and a miss takes it milliseconds.
GUEST = ["tools/vm-run", "--kernel", "6.12", "--cpus", "1", "--timeout", "1800", "--"]


def beside_swap(_: Options) -> Blocks:
    rows, ratios = [], []
    for name in ("sort", "python", "sqlite"):
        output = output_of([*GUEST, "env", f"WORKLOAD_DIVISOR={DIVISOR}", "tools/bench/in-guest", name])
        figures = json.loads(output.splitlines()[-1])
        swap, ours = figures["swap"], figures["farheap"]
        ratios.append(ours["stalls"] / swap["stalls"])
        pairs = [f"{swap[key]:,} / {ours[key]:,}" for key in ("stalls", "pages_in", "pages_out")]
        rows.append([name, f"{figures['budget'] / MIB:.1f}", *pairs, f"{ratios[-1]:.2f}"])
    mean = geometric_mean(ratios)
    rows.append(["geometric mean", "", "", "", "", f"{mean:.2f}"])
    titles = ["swap / farheap", "local, MiB", "stalls", "pages read", "pages written", "stalls, ratio"]
    return {"swap": table(titles, rows)}
