#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Every link from one page of the manual to another leads to a page and a heading that exist."""

import os
import re
import unittest
from pathlib import Path


def prose(page):
    return re.sub(r"(?ms)^ *```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Links(unittest.TestCase):
    def test_every_link_within_the_manual_leads_somewhere(self):
        pages = sorted(Path("docs").rglob("*.md"))
        self.assertTrue(pages)
        broken = []
        for page in pages:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
                target = Path(os.path.normpath(page.parent / file)) if file else page
                if not target.is_relative_to("docs"):
                    continue
                if not target.exists() or anchor and anchor not in anchors(target):
                    broken.append(f"{page}: {file}#{anchor}")
        self.assertFalse(broken, "\n" + "\n".join(broken))


if __name__ == "__main__":
    unittest.main()
