"""Checks that includes point down the layers. Usage, from the root of a checkout: check.py FILE..."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

# Each stack lists its layers from the bottom up. A file may include its own part and the parts of lower layers,
# but not the other parts of its own layer. A path belongs to the part with the longest name that it starts with.
STACKS = [
    [
        ["common/"],
        ["fabric/"],
        ["memserver/", "client/"],
        ["filesystem/", "swap/", "pager/protocol/", "pager/policy/"],
        ["pager/core/"],
        ["pager/linux/", "pager/hits/"],
        ["pager/trace/", "host/client/"],
        ["pager/daemon/", "host/jobs/"],
        ["host/service/"],
        ["cli/", "allocator/"],
    ],
    [["common/arch/", "common/base/"], ["common/text/"], ["common/os/"], ["common/net/"]],
    [
        ["pager/core/ports.h", "pager/core/statistics."],
        ["pager/core/state/"],
        ["pager/core/evict/"],
        ["pager/core/fault/"],
        ["pager/core/mapping/"],
        ["pager/core/"],
    ],
]
# These parts share a layer and may include each other.
PEERS = [{"common/arch/", "common/base/"}, {"pager/core/ports.h", "pager/core/statistics."}]
# The allocator runs inside the user's program, where the rest of our code is not safe.
ALLOCATOR_USES = ("allocator/", "common/arch/", "common/base/", "pager/protocol/")
# The core also runs on a fake kernel, so it reaches the world only through ports.h.
CORE_AVOIDS = ("common/os/", "common/net/", "common/arch/")
CORE_NEVER_CALLS = re.compile(r"\b\w*[Cc]lock::now\b|(?<![\w.>])Log(?=\s*\()")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\])*"')
OUR_FOLDERS = {"tests", "tools"} | {part.split("/")[0] for layer in STACKS[0] for part in layer}


def ships(path: str) -> bool:
    *folders, name = PurePath(path).parts
    for_tests = path.startswith(("tests/", "tools/")) or {"testing", "fuzz"} & set(folders)
    return not for_tests and not name.endswith(("_test.cc", "_fuzzer.cc"))


def place(path: str, stack: list[list[str]]) -> tuple[str, int] | None:
    """The part of `stack` that holds `path`, and the height of its layer."""
    places = [(part, height) for height, layer in enumerate(stack) for part in layer if path.startswith(part)]
    return max(places, key=lambda found: len(found[0])) if places else None


def objection(source: str, header: str) -> str | None:
    if not ships(header):
        return "code that ships may not use tests or tools"
    if source.startswith("allocator/") and not header.startswith(ALLOCATOR_USES):
        return f"allocator/ may use only {', '.join(ALLOCATOR_USES[1:])}"
    if source.startswith("pager/core/") and header.startswith(CORE_AVOIDS):
        return "pager/core/ reaches the system only through ports.h"
    if source.startswith("pager/") and header.startswith(("filesystem/", "swap/")):
        return "the pager must not load libfuse" if header.startswith("filesystem/") else "the pager has no use for it"
    for stack in STACKS:
        user, used = place(source, stack), place(header, stack)
        if user and used and user != used and used[1] >= user[1] and {user[0], used[0]} not in PEERS:
            return f"{used[0]} is not below {user[0]}"
    return None


def findings(source: str, text: str) -> Iterator[str]:
    if not ships(source):
        return
    if not place(source, STACKS[1] if source.startswith("common/") else STACKS[0]):
        yield f"{source}: this folder is in no layer; add it to tools/layers/check.py"
    for number, line in enumerate(text.splitlines(), 1):
        if include := INCLUDE.match(line):
            beside = os.path.join(os.path.dirname(source), include[1])
            header = os.path.normpath(beside if include[1].startswith(".") or os.path.isfile(beside) else include[1])
            if "/" in header and header.split("/")[0] in OUR_FOLDERS and (why := objection(source, header)):
                yield f"{source}:{number}: includes {header}, but {why}"
        elif source.startswith("pager/core/") and (call := CORE_NEVER_CALLS.search(COMMENT_OR_STRING.sub("", line))):
            yield f"{source}:{number}: calls {call[0]}, but pager/core/ reaches the system only through ports.h"


def main() -> int:
    found = [line for name in sys.argv[1:] for line in findings(os.path.normpath(name), Path(name).read_text())]
    print(*found, sep="\n", end="\n" if found else "")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
