"""What the programs' --help says, taken apart."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

HELP = re.compile(
    r"Usage: (.+)\n\n"
    r"((?:.+\n)*.+)\n\n"  # The summary.
    r"Flags:\n((?:  .+\n)+)"
    r"(?:\n(.*FARHEAP_.*(?:\n.+)?)\n)?"
    r"(?:\nExamples:\n((?:  .+\n)+))?"
)


@dataclass(frozen=True)
class Flag:
    name: str
    value: str  # Such as SIZE; empty for a switch.
    meaning: str


@dataclass(frozen=True)
class Command:
    name: str  # Such as "farheap run" or "memserver".
    usage: str
    summary: str
    flags: list[Flag]
    variables: str
    examples: list[str]


def help_of(programs: Path, name: str) -> str:
    program, *words = name.split()
    return subprocess.run([programs / program, *words, "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout


def parse_flag(row: str) -> Flag:
    found = re.fullmatch(r"  (--[a-z0-9-]+)(?: (\S+))?  +(.+)", row)
    if not found:
        raise ValueError(f"cannot read this row of --help: {row!r}")
    return Flag(found[1], found[2] or "", found[3])


def parse(name: str, text: str) -> Command:
    """The inverse of Flags::Help in common/text/flags.cc."""
    found = HELP.fullmatch(text)
    if not found:
        raise ValueError(f"cannot read the text of '{name} --help'")
    usage, summary, rows, variables, examples = found.groups("")
    flags = [flag for flag in map(parse_flag, rows.splitlines()) if flag.name != "--help"]
    return Command(name, usage, summary, flags, variables, [line.strip() for line in examples.splitlines()])


def read_commands(programs: Path) -> list[Command]:
    """Each command that `farheap --help` lists, and then memserver."""
    listing = help_of(programs, "farheap").partition("Commands:\n")[2].partition("\n\n")[0]
    names = [*(f"farheap {row.split()[0]}" for row in listing.splitlines()), "memserver"]
    return [parse(name, help_of(programs, name)) for name in names]
