"""The flags as Markdown and as roff."""

import re
from collections.abc import Iterator

from tools.manual.help_text import Command, Flag

# Flags, variables and URLs, which Markdown shows as code.
LITERAL = re.compile(r"(?<![\w-])(--[a-z][a-z-]*|-o\b|FARHEAP_\w+|\w+://[^\s,;]*[^\s,;.])")


def sentence(meaning: str) -> str:
    """A URL or a value such as `none` keeps its case."""
    keep_case = re.match(r"\w+://|none\b", meaning)
    return (meaning if keep_case else meaning[0].upper() + meaning[1:]) + "."


def code(text: str) -> str:
    return LITERAL.sub(r"`\1`", text)


def markdown(commands: list[Command]) -> Iterator[str]:
    """A flag is described under the first command that has it with that meaning."""
    described: list[Flag] = []
    for command in commands:
        yield from ("", f"## {command.name}", "", "```", command.usage, "```", "", code(command.summary))
        if new := [flag for flag in command.flags if flag not in described]:
            yield ""
            yield from (f"- `{f'{flag.name} {flag.value}'.strip()}`: {code(flag.meaning)}." for flag in new)
        if known := [f"`{flag.name}`" for flag in command.flags if flag in described]:
            yield from ("", f"As above: {', '.join(known)}.")
        described += new
        if command.examples:
            yield from ("", "```sh", *command.examples, "```")
    yield ""


def roff(text: str) -> str:
    return re.sub(r"(?m)^(?=[.'])", r"\\&", text.replace("\\", "\\e").replace("-", "\\-"))


def roff_flags(flags: list[Flag]) -> Iterator[str]:
    for flag in flags:
        yield ".TP"
        yield f'.BI {roff(flag.name)} " {roff(flag.value)}"' if flag.value else f".B {roff(flag.name)}"
        yield roff(sentence(flag.meaning))


def roff_synopsis(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        yield f"\\fB{command.name}\\fR{roff(command.usage.removeprefix(command.name))}"


def roff_commands(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        yield from (f".SS {command.name}", roff(command.summary), *roff_flags(command.flags))
        if command.variables:
            yield from (".PP", roff(command.variables))
