"""Measures farheap on this machine, and rewrites the tables and plots of docs/reference/performance.md.

It takes most of an hour on two cores, which should have nothing else to do. It needs the right to use userfaultfd and
to pin 2 GiB. A section that is left out keeps the table that it has.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools.bench.reporting import cpu, nbd, overheads, patterns, programs, simulation, swap
from tools.bench.reporting.document import Blocks, rewrite
from tools.bench.reporting.jobs import Options

DOCUMENT = Path("docs/reference/performance.md")
SIMULATED = {"synthetic", "traces"}
SIMULATOR_DOCUMENT = Path("docs/internals/simulator.md")


def machine(_: Options) -> Blocks:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    kernel = ".".join(platform.release().split(".")[:2])
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    return {"machine": f"Measured on {cores} with {gib:.0f} GiB of RAM, under Linux {kernel}."}


SECTIONS: dict[str, Callable[[Options], Blocks]] = {
    "machine": machine,
    "synthetic": simulation.synthetic,
    "floor": patterns.beside_floor,
    "latency": patterns.latency,
    "overheads": overheads.overheads,
    "redundancy": patterns.redundancy,
    "encryption": patterns.encryption,
    "programs": programs.programs,
    "cpu": cpu.cpu,
    "umap": patterns.beside_umap,
    "nbd": nbd.beside_nbdkit,
    "traces": simulation.recorded,
    "swap": swap.beside_swap,
}
# These count misses, which the speed of the fault path does not change, and they take long.
LEFT_OUT_IF_SHORT = {"traces", "swap"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench/report", description=__doc__)
    add = parser.add_argument
    add("--short", action="store_true", help="fewer rounds and budgets, and neither traces nor swap: some 7 minutes")
    add("--only", nargs="+", choices=list(SECTIONS), metavar="SECTION", help=f"of: {', '.join(SECTIONS)}")
    add("--umap", type=Path, metavar="LIBRARY", help="the absolute path of libumap.so; without it, UMap is left out")
    add("--document", type=Path, metavar="FILE", help="rewrite this copy instead")
    args = parser.parse_args()
    if "umap" in (args.only or []) and not args.umap:
        parser.error("the section 'umap' needs --umap")
    if args.document and not args.document.is_file():
        parser.error(f"{args.document} is not a file; give a copy of {DOCUMENT}")
    left_out = (LEFT_OUT_IF_SHORT if args.short else set()) | (set() if args.umap else {"umap"})

    failed = False
    for name in args.only or [name for name in SECTIONS if name not in left_out]:
        print(f"measuring: {name}", file=sys.stderr)
        document = args.document or (SIMULATOR_DOCUMENT if name in SIMULATED else DOCUMENT)
        try:
            blocks = SECTIONS[name](Options(args.short, document, args.umap))
            rewrite(document, blocks)
            print(*blocks.values(), sep="\n\n", end="\n\n", flush=True)
        except (OSError, RuntimeError, subprocess.SubprocessError) as error:
            print(f"report: '{name}' keeps its old table: {error}", file=sys.stderr)
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
