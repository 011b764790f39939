"""For tests of whole programs, which start in the root of the checkout or of Bazel's runfiles."""

import contextlib
import ctypes
import fcntl
import json
import os
import platform
import re
import resource
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

SKIP_STATUS = 77
MIB = 1 << 20
DIST = Path(os.environ.get("FARHEAP_DIST", "dist" if Path("dist").is_dir() else "bazel-bin/dist")).resolve()
FARHEAP = str(DIST / "bin/farheap")
MEMSERVER = str(DIST / "bin/memserver")
KERNEL_SEES_PINNING = [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [6, 8]
# What `farheap run` needs on this kernel.
RUN_FLAGS = [] if KERNEL_SEES_PINNING else ["--assume-no-pinning"]


def skip(reason: str) -> NoReturn:
    print(reason)
    sys.exit(SKIP_STATUS)


def require_userfaultfd() -> None:
    anyone = Path("/proc/sys/vm/unprivileged_userfaultfd").read_text().strip() == "1"
    if not (os.geteuid() == 0 or anyone or os.access("/dev/userfaultfd", os.R_OK | os.W_OK)):
        skip("this user may not use userfaultfd")


def may_trace() -> bool:
    """Whether this process has CAP_SYS_PTRACE, which following a fork takes."""
    return bool(int(Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0], 16) >> 19 & 1)


def require_memlock() -> None:
    if os.geteuid() != 0 and resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] != resource.RLIM_INFINITY:
        skip("this user may not pin memory for a memserver (ulimit -l)")


def isolate_network() -> bool:
    """Hide the host's other jobs from this process and its children, if this user may."""
    clone_newnet, set_interface_flags, up = 0x40000000, 0x8914, 1
    if ctypes.CDLL(None).unshare(clone_newnet) != 0:
        return False
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_interface_flags, struct.pack("16sh22x", b"lo", up))
    return True


def isolate_processes() -> None:
    """Start this program again in a PID namespace, if this user may. Root finds the jobs of every network in /proc."""
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.getppid() != 1 and subprocess.call([*unshare, "true"], stderr=subprocess.DEVNULL) == 0:
        # The shell stays, and reaps the pagers.
        os.execvp("unshare", [*unshare, "bash", "-c", '"$@"; exit', "bash", sys.executable, "-B", *sys.argv])


def scratch_directory() -> "tempfile.TemporaryDirectory[str]":
    """Short enough for a unix socket. A pager may write its statistics there after its job has been waited for."""
    return tempfile.TemporaryDirectory(prefix="farheap-test.", dir="/tmp", ignore_cleanup_errors=True)


def wait_until(condition: Callable[[], object], what: str, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.02)


def wait_for_stats(path: Path) -> dict[str, Any]:
    """Read a --stats file, which the pager writes after the job has ended."""
    wait_until(path.exists, "the statistics")
    stats: dict[str, Any] = json.loads(path.read_text())
    return stats


def farheap(*words: object) -> "subprocess.CompletedProcess[str]":
    command = [FARHEAP, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def status(*target: object) -> Any:
    answer = farheap("status", "--json", *target)
    assert answer.returncode == 0, answer.stderr
    return json.loads(answer.stdout)


def kernel_bytes(pid: int, field: str = "Pss_Anon", file: str = "smaps_rollup") -> int:
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{field}:\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE):
            return int(found[1]) << 10
    return 0


class Memserver:
    """A running memserver, killed at the end of a `with` block. `url` has the port that it picked."""

    def __init__(self, listen: str, *flags: str) -> None:
        require_memlock()
        command = [MEMSERVER, "--listen", listen, *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line.startswith("listening on "):
            self.kill()
            raise RuntimeError(f"memserver did not start on {listen}")
        self.url = line.split(maxsplit=2)[2].strip()

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    def __enter__(self) -> "Memserver":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
