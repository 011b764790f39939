"""The policy beside FIFO, LRU and Belady's optimum, on the trace simulator."""

import json
import tempfile

from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import Options, output_of
from tools.bench.reporting.programs import HELD_OUT, PROGRAMS

# The percentage that is local.
SYNTHETIC = {"zipf-read": 25, "zipf-scan": 25, "shifting-zipf": 25, "shifting": 25, "shifting-fast": 25, "loop": 80}
STREAMS = ["random-read", "scan-read", "backward", "stride-read", "interleaved", "merge", "records"]
POLICIES = ["fifo", "belady", "policy", "with_hits", "with_prefetch", "with_both"]
TITLES = ["LRU's misses", "FIFO", "Belady", "farheap", "with hits", "with prefetch", "with both"]
# Valgrind miscompiles the JVM's second tier, and lets memcached set only the descriptor limit that it already has.
RECORD = ["env", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1", "prlimit", "--nofile=1036", "tools/simulate/record"]


def simulate(trace: str, percent: int) -> dict[str, int]:
    counts: dict[str, int] = json.loads(output_of(["bazel-bin/tools/simulate/simulate", f"--percent={percent}", trace]))
    return counts


def beside_lru(counts: dict[str, int]) -> list[str]:
    return [f"{counts['lru']:,}", *(f"{counts[policy] / counts['lru']:.2f}" for policy in POLICIES)]


def accuracy(counts: dict[str, int]) -> list[str]:
    fetched = counts["prefetched"]
    return [f"{fetched:,}", f"{counts['prefetched_used'] / fetched:.0%}" if fetched else ""]


def synthetic(_: Options) -> Blocks:
    eviction = []
    for name, percent in SYNTHETIC.items():
        counts = simulate(name, percent)
        eviction.append([name, *beside_lru(counts)[:-2]])
    prefetch = []
    for name in STREAMS:
        counts = simulate(name, 25)
        prefetch.append([name, f"{counts['policy']:,}", f"{counts['with_prefetch']:,}", *accuracy(counts)])
    return {
        "eviction": table(["trace", *TITLES[:-2]], eviction),
        "prefetch": table(["trace", "misses without", "misses with", "pages prefetched", "of those, used"], prefetch),
    }


def recorded(_: Options) -> Blocks:
    rows = []
    for name in PROGRAMS + HELD_OUT:
        with tempfile.TemporaryDirectory() as scratch:
            output_of([f"tests/apps/{name}.sh", *RECORD, f"{scratch}/trace"])
            counts = simulate(f"{scratch}/trace", 50)
        rows.append([name, *beside_lru(counts), *accuracy(counts)])
    return {"traces": table(["program", *TITLES, "pages prefetched", "of those, used"], rows)}
