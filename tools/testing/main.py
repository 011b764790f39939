"""The stages of tools/test. docs/internals/contributing.md explains the tags that sort tests into them."""

import os
import subprocess
import sys
import time

from tools.testing import bazel, guest
from tools.testing.report import Report

SECONDS_FOR_A_SCRIPT = 5400


class Stages:
    def __init__(self, full: bool, report: Report) -> None:
        self.full = full
        self.report = report

    def tests(self, *tags: str) -> list[bazel.Test]:
        """The tests with any of these tags; all of them if none is given."""
        unwanted = {"manual"} if self.full else {"manual", "full"}
        return [test for test in bazel.list_tests() if not test.tags & unwanted and (not tags or test.tags & {*tags})]

    def script(self, *command: str) -> None:
        start = time.monotonic()
        result = subprocess.run(
            ["timeout", "--foreground", str(SECONDS_FOR_A_SCRIPT), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.report.add(" ".join(command), result.returncode, result.stdout, time.monotonic() - start)

    def build(self, targets: list[str]) -> None:
        if not bazel.build(targets, []):
            self.report.add("build", 1, "see Bazel's message above", 0)

    def lint(self) -> None:
        self.script("tools/lint")

    def host(self) -> None:
        self.build(["//..."])
        bazel.run_tests([test for test in self.tests() if not test.tags & {"guest", "kernel"}], None, self.report)

    def sanitizers(self) -> None:
        for config in ("asan", "tsan"):
            bazel.run_tests(self.tests("sanitize", config), config, self.report)

    def vm(self) -> None:
        general = [test for test in self.tests("rdma", "guest") if "kernel" not in test.tags]
        self.boot({"6.1": general, "6.12": general, "6.18.15": self.tests("kernel")})

    def kernels(self) -> None:
        self.boot(dict.fromkeys(guest.KERNELS, [test for test in bazel.list_tests() if "kernel" in test.tags]))

    def boot(self, plan: dict[str, list[bazel.Test]]) -> None:
        self.build(sorted({test.label for tests in plan.values() for test in tests}))
        guest.run_tests(plan, self.report)

    def install(self) -> None:
        # These run Bazel themselves, so Bazel cannot run them.
        self.script("tests/packaging/install_test.sh")
        self.script("tests/packaging/package_test.sh", *(["--boot"] if self.full else []))
        if self.full:
            self.script("tests/releases/interoperation_test.sh")
            self.script("tests/packaging/debian_13_test.sh")


def main() -> int:
    report = Report()
    stages = Stages("--full" in sys.argv, report)
    named = {word.removeprefix("--") for word in sys.argv[1:]} - {"full"}
    named = named or {"lint", "host", "vm", "install", *["sanitizers", "kernels"] * stages.full}
    # The caller's own settings would reach every job that a test starts.
    for variable in [name for name in os.environ if name.startswith("FARHEAP_") and "_TEST_" not in name]:
        del os.environ[variable]
    for stage in (stages.lint, stages.host, stages.sanitizers, stages.vm, stages.kernels, stages.install):
        if stage.__name__ in named:
            start = time.monotonic()
            print(f"== {stage.__name__}", flush=True)
            stage()
            print(f"== {stage.__name__} took {time.monotonic() - start:.0f} s\n", flush=True)
    return report.close()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
