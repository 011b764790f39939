"""Turns the output of tests into counts of cases, and prints them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

SKIP_STATUS = 77
LINES_SHOWN_OF_A_FAILURE = 80


@dataclass
class Outcome:
    passed: int = 0
    failed: int = 0
    skip_reasons: list[str] = field(default_factory=list)


def last_match(pattern: str, output: str) -> list[int] | None:
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    return [int(group or 0) for group in matches[-1].groups()] if matches else None


def count_cases(status: int, output: str) -> Outcome:
    """The exit status decides whether a test failed; its summary, if it has one, says how many cases it ran."""
    if status == SKIP_STATUS:
        return Outcome(skip_reasons=output.strip().splitlines()[-1:] or ["no reason given"])
    skips = [reason for _, reason in dict.fromkeys(re.findall(r"^SKIP (.*?): +(.*)", output, re.MULTILINE))]
    passed, failed = len(re.findall(r"^PASS ", output, re.MULTILINE)) or int(status == 0), 0
    if plain := last_match(r"^(\d+) passed, (\d+) failed(?:, (\d+) skipped)?$", output):
        passed, failed, skipped = plain
        skips += ["no reason given"] * (skipped - len(skips))
    elif catch := last_match(r"^test cases: +\d+(?: \| +(\d+) passed)?(?: \| +(\d+) failed(?! as))?", output):
        passed, failed = max(catch[0] - len(skips), 0), catch[1]
    elif catch := last_match(r"^All tests passed \(\d+ assertions? in (\d+) test cases?\)", output):
        passed = max(catch[0] - len(skips), 0)
    elif status == 0 and (ran := last_match(r"^Ran (\d+) tests? in .*\n\nOK(?: \(skipped=(\d+))?", output)):
        passed = ran[0] - ran[1]
        skips += re.findall(r"\.\.\. skipped ['\"](.*)['\"]$", output, re.MULTILINE)
        skips += ["no reason given"] * (ran[1] - len(skips))
    return Outcome(passed, max(failed, 1) if status else failed, skips)


class Report:
    def __init__(self) -> None:
        self.passed = 0
        self.failures: dict[str, int] = {}
        self.skips: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, name: str, status: int, output: str, seconds: float) -> None:
        outcome = count_cases(status, output)
        self.passed += outcome.passed
        for reason in outcome.skip_reasons:
            self.skips[reason].append(name)
        verdict = "ok" if outcome.passed else "skip"
        if outcome.failed:
            verdict = "FAIL"
            self.failures[name] = outcome.failed
            lines = output.splitlines()
            early = [line for line in lines[:-LINES_SHOWN_OF_A_FAILURE] if line.startswith("FAIL")]
            print("\n".join(f"  | {line}" for line in early + lines[-LINES_SHOWN_OF_A_FAILURE:]))
        print(f"{verdict:<4} {name:<72} {outcome.passed:>4} passed {seconds:>5.0f} s", flush=True)

    def close(self) -> int:
        """Print the totals, and return the exit status."""
        for reason, names in self.skips.items():
            print(f"skipped {len(names)} in {', '.join(dict.fromkeys(names))}: {reason}")
        for name in self.failures:
            print(f"failed: {name}")
        skipped = sum(map(len, self.skips.values()))
        print(f"{self.passed} passed, {sum(self.failures.values())} failed, {skipped} skipped")
        return 1 if self.failures or not self.passed else 0
