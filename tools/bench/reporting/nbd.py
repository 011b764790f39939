"""`farheap swap --socket` beside `nbdkit memory`, by fio."""

import json
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.support.harness import FARHEAP, Memserver, kernel_bytes, wait_until
from tools.bench.reporting.document import Blocks, table
from tools.bench.reporting.jobs import MIB, Options, output_of

SIZE = "1G"
# Each has fio's pattern, block size and depth.
LOADS = {
    "4 KiB reads at depth 1, µs": ("randread", "4k", 1),
    "128 KiB reads at depth 16, MiB/s": ("randread", "128k", 16),
    "128 KiB writes at depth 16, MiB/s": ("randwrite", "128k", 16),
}


def fio(socket: Path, pattern: str, block: str, depth: int, *more: str) -> float:
    """The mean latency at depth 1, and otherwise the rate."""
    output = output_of(["fio", "--name=load", "--ioengine=nbd", f"--uri=nbd+unix:///?socket={socket}", f"--size={SIZE}",
                        f"--rw={pattern}", f"--bs={block}", f"--iodepth={depth}", "--output-format=json", *more])
    figures = json.loads(output[output.index("{") :])["jobs"][0]["read" if "read" in pattern else "write"]
    return float(figures["lat_ns"]["mean"] / 1000 if depth == 1 else figures["bw_bytes"] / MIB)


def beside_nbdkit(options: Options) -> Blocks:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Memserver(f"shm://{scratch}/server", "--capacity=1100M"))
        theirs, ours = scratch / "nbdkit", scratch / "farheap"
        for socket, command in {
            theirs: ["nbdkit", "--foreground", f"--unix={theirs}", "memory", SIZE],
            ours: [FARHEAP, "swap", "--foreground", f"--socket={ours}", f"--size={SIZE}", "--redundancy=none",
                   f"--server={server.url}"],
        }.items():
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            wait_until(socket.exists, "the socket")
            fio(socket, "write", "128k", 16)
        rows = []
        for name, load in LOADS.items():
            pairs = [[fio(socket, *load, "--time_based", "--runtime=2") for socket in (theirs, ours)]
                     for _ in range(options.rounds)]
            ratio = median(own / other for other, own in pairs)
            rows.append([name, *(f"{median(figures):,.1f}" for figures in zip(*pairs)), f"{ratio:.2f}"])
        rows.append(["the daemon's private memory, MiB", "", f"{kernel_bytes(daemon.pid) / MIB:.1f}", ""])
    return {"nbd": table(["what", "nbdkit", "farheap", "ratio"], rows)}
