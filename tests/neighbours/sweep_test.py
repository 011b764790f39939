#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Every program in /usr/bin that answers --version says the same under farheap, also beside other allocators.

Nobody knows what all these programs do, so each runs as an ordinary user in namespaces of its own. It has no
network, sees of the host only /usr and /etc, and can write to none of it. Arguments name the programs to try.
"""

import os
import resource
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import harness

ALLOCATORS = ["", "libjemalloc.so", "libtcmalloc_minimal.so", "libmimalloc.so"]
NOBODY = 65534
# A program that takes longer natively is waiting for something, and does not answer.
NATIVE_SECONDS = 5
PAGED_SECONDS = 60
NATIVE_RETRIES = 5


def sandbox(dist):
    command = ["bwrap", "--die-with-parent", "--new-session", "--clearenv", "--chdir", "/tmp"]
    command += [f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts")]
    for directory in map(Path, ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")):
        how = ["--symlink", directory.readlink()] if directory.is_symlink() else ["--ro-bind-try", directory]
        command += [*how, directory]
    command += ["--ro-bind", dist, "/farheap", "--proc", "/proc", "--dev", "/dev"]
    for directory in "/tmp", "/dev/shm":
        command += ["--perms", "1777", "--tmpfs", directory]
    command += ["--dev-bind-try", "/dev/userfaultfd", "/dev/userfaultfd"]
    return [*command, "--setenv", "PATH", "/usr/bin", "--setenv", "HOME", "/tmp"]


def ask(dist, program, allocator, paged):
    """The status and the output, or None if the program does not end."""
    command = sandbox(dist) + (["--setenv", "LD_PRELOAD", allocator] if allocator else [])
    if paged:
        command += ["/farheap/bin/farheap", "run", "--local", "16M", *harness.RUN_FLAGS, "--"]
    # Root's pager lends userfaultfd, which the other user may have no access to.
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if os.geteuid() == 0 else []
    command += ["setpriv", "--no-new-privs", *user, program, "--version"]
    try:
        seconds = PAGED_SECONDS if paged else NATIVE_SECONDS
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return None
    return result.returncode, result.stdout, result.stderr


def compare(dist, program):
    """A verdict for each allocator beside which the program answers natively."""
    verdicts = {}
    for allocator in ALLOCATORS:
        native = ask(dist, program, allocator, paged=False)
        if native is None or native[0] != 0 or not (native[1] or native[2]):
            if not allocator:
                break
            continue
        paged = ask(dist, program, allocator, paged=True)
        if paged == native:
            verdicts[allocator] = "same"
        elif paged and paged[0] == 0 and any(
            ask(dist, program, allocator, paged=False) != native for _ in range(NATIVE_RETRIES)
        ):
            verdicts[allocator] = "varying"
            print(f"{program} {allocator}: the same status, and output that varies natively too", flush=True)
        else:
            verdicts[allocator] = "different"
            print(f"FAIL {program} {allocator}: natively {native!r:.400}, paged {paged!r:.400}", flush=True)
    return verdicts


def main():
    harness.require_userfaultfd()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    programs = sys.argv[1:] or sorted(str(path) for path in Path("/usr/bin").iterdir() if path.is_file())
    with harness.scratch_directory() as scratch:
        # Bazel's files are links into a home directory, which the sandbox lacks.
        dist = shutil.copytree(harness.DIST, Path(scratch) / "dist")
        if not shutil.which("bwrap") or ask(dist, "true", "", paged=False)[0] != 0:
            harness.skip("bwrap is missing, or this user may not make namespaces")
        for allocator in ALLOCATORS:
            if ask(dist, "true", allocator, paged=False)[2]:
                harness.skip(f"{allocator} is not installed")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(lambda program: compare(dist, program), programs))
    passed = True
    for allocator in ALLOCATORS:
        count = Counter(verdicts[allocator] for verdicts in results if allocator in verdicts)
        print(
            f"{allocator or 'glibc'}: {count.total()} of {len(programs)} programs answer: {count['same']} the same, "
            f"{count['varying']} with output that varies natively, {count['different']} differently"
        )
        passed = passed and count["same"] > 0 and count["different"] == 0
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
