"""Markdown tables, and their places in a document."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# The text to put between the comments `<!-- begin NAME -->` and `<!-- end -->`, by NAME.
Blocks = dict[str, str]


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is aligned to the left and the others, which hold figures, to the right."""
    lines = [titles, ["---", *["---:"] * (len(titles) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def rewrite(document: Path, blocks: Blocks) -> None:
    text = document.read_text()
    for name, block in blocks.items():
        place = re.search(rf"<!-- begin {re.escape(name)} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if not place:
            raise RuntimeError(f"{document} has no place for the table '{name}'")
        text = f"{text[: place.start(1)]}\n{block}\n\n{text[place.end(1) :]}"
    document.write_text(text)
