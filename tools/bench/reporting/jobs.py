"""Running what is measured."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.harness import FARHEAP, RUN_FLAGS, wait_for_stats

MIB = 1 << 20
TOUCH = "bazel-bin/tools/bench/touch"
PATTERNS = ["random-read", "random-write", "scan-read", "scan-write", "stride-read", "zipf-read", "zipf-write"]


@dataclass(frozen=True)
class Options:
    short: bool
    document: Path
    umap: Path | None

    @property
    def rounds(self) -> int:
        return 1 if self.short else 5


@dataclass
class Paged:
    output: str
    stats: dict[str, Any]


def output_of(command: Sequence[str], timeout: float = 3600) -> str:
    print("  " + " ".join(command), file=sys.stderr, flush=True)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=timeout).stdout


def under_farheap(budget: int, flags: Sequence[str] = ()) -> list[str]:
    return [FARHEAP, "run", *RUN_FLAGS, f"--local={budget}", *flags, "--"]


def page(command: Sequence[str], budget: int, flags: Sequence[str] = ()) -> Paged:
    """Runs a command that must really be paged, or its time would mean nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "stats.json")
        output = output_of([*under_farheap(budget, [*flags, f"--stats={path}"]), *command])
        stats = wait_for_stats(path)
    if stats["peak_local_bytes"] > budget * 1.05 or not stats["pages_fetched"]:
        raise RuntimeError(f"{' '.join(command)} was not kept to its budget: {stats}")
    return Paged(output, stats)


def touch(pattern: str, mib: int, *more: str, flags: Sequence[str] = ()) -> Paged:
    """Runs a pattern with a quarter of its array local. The output is the microseconds of an access."""
    return page([TOUCH, pattern, f"{mib}M", *more], mib * MIB // 4, flags)
