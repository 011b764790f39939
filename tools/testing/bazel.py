"""Lists, builds and runs the Bazel tests."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

from tools.testing.report import SKIP_STATUS, Report

FLAGS = os.environ.get("BAZEL_FLAGS_FOR_TESTS", "").split()
BUILD_FLAGS = [*FLAGS, "--show_result=0", "--keep_going", "--nocache_test_results"]
# What tests/support/allow_skip.sh prints in place of exiting 77, which Bazel takes for a failure.
SKIP_MARK = "(the test was skipped)\n"


@dataclass(frozen=True)
class Test:
    label: str
    tags: frozenset[str]
    args: tuple[str, ...]

    def runfiles(self) -> Path:
        return Path(f"bazel-bin/{self.path_of(self.label)}.runfiles/farheap").resolve()

    def command(self) -> list[str]:
        """How to run the test from its runfiles, without Bazel."""
        args = re.sub(r"\$\((?:location|rootpath) (.*?)\)", lambda m: self.path_of(m[1]), " ".join(self.args))
        return [self.path_of(self.label), *shlex.split(args)]

    def path_of(self, label: str) -> str:
        if not label.startswith("//"):
            label = f"{self.label.partition(':')[0]}:{label.lstrip(':')}"
        package, _, name = label[2:].partition(":")
        return os.path.join(package, name or os.path.basename(package))


def list_tests() -> list[Test]:
    query = ["bazel", "query", *FLAGS, "--noshow_progress", "--output=xml", "tests(//...)"]
    answer = subprocess.run(query, stdout=subprocess.PIPE)
    if answer.returncode != 0:
        sys.exit("test: Bazel cannot load the BUILD files; see its message above")

    def values(rule: ElementTree.Element, attribute: str) -> tuple[str, ...]:
        return tuple(item.attrib["value"] for item in rule.findall(f"list[@name='{attribute}']/string"))

    rules = ElementTree.fromstring(answer.stdout).findall("rule")
    tests = [Test(rule.attrib["name"], frozenset(values(rule, "tags")), values(rule, "args")) for rule in rules]
    return sorted(tests, key=lambda test: test.label)


def build(targets: list[str], flags: list[str]) -> bool:
    return subprocess.run(["bazel", "build", *BUILD_FLAGS, *flags, *targets]).returncode == 0


def run_tests(tests: list[Test], config: str | None, report: Report) -> None:
    flags = [f"--config={config}"] if config else []
    labels = [test.label for test in tests]
    build(labels, flags)  # First, so that no test competes with the compiler. A failure shows below.
    with tempfile.NamedTemporaryFile("r") as events:
        flags += ["--test_output=summary", "--test_summary=none", f"--build_event_json_file={events.name}"]
        subprocess.run(["bazel", "test", *BUILD_FLAGS, *flags, *labels], stdout=subprocess.DEVNULL)
        results = {
            event["id"]["testResult"]["label"].lstrip("@"): event["testResult"]
            for event in map(json.loads, events)
            if "testResult" in event
        }
    for label in labels:
        name = f"{label} ({config})" if config else label
        if label not in results:
            report.add(name, 1, "did not build; see Bazel's message above", 0)
            continue
        result = results[label]
        logs = [file["uri"] for file in result.get("testActionOutput", []) if file["name"] == "test.log"]
        output = Path(unquote(urlparse(logs[0]).path)).read_text(errors="replace") if logs else ""
        status = 0
        if result["status"] != "PASSED":
            status, output = 1, f"{output}{result['status']}"
        elif output.endswith(SKIP_MARK):
            status, output = SKIP_STATUS, output.removesuffix(SKIP_MARK)
        report.add(name, status, output, int(result.get("testAttemptDurationMillis", 0)) / 1000)
