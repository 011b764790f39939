#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""The man pages are well formed, the completion works, and the manifests agree with the programs."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import yaml

from tests.support.harness import DIST

ENVIRONMENT = {**os.environ, "PATH": f"{DIST}/bin:{os.environ['PATH']}"}


def output(*command):
    return subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True).stdout


def flags_of(*command):
    return set(re.findall(r"^ +(--[a-z-]+)", output(*command, "--help"), re.MULTILINE)) - {"--help"}


def complete(line):
    script = """
        source /usr/share/bash-completion/bash_completion; source packaging/completion.bash
        COMP_LINE=$0 COMP_POINT=${#0} COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _farheap "$1"; echo "${COMPREPLY[@]}" """
    return set(output("bash", "-c", script, line, *line.split(" ")).split())


class Packaging(unittest.TestCase):
    def test_man_pages_are_well_formed(self):
        output("mandoc", "-T", "lint", "-W", "error", *Path("packaging/man").iterdir())

    def test_completion_offers_commands_flags_and_values(self):
        self.assertEqual(complete("farheap r"), {"run", "resize"})
        self.assertEqual(complete("farheap run --") - {"--help"}, flags_of("farheap", "run"))
        self.assertEqual(complete("farheap run --redundancy n"), {"none"})
        self.assertEqual(complete("memserver --ca"), {"--capacity"})
        self.assertEqual(complete("farheap mount --spill-dir packaging/m"), {"packaging/man"})
        self.assertEqual(complete("farheap run --etcd h"), {"http://"})
        self.assertEqual(complete("farheap run --local "), set())

    def test_manifests_use_only_flags_and_variables_that_exist(self):
        files = Path("packaging/kubernetes").glob("*.yaml")
        specs = [item["spec"] for file in files for item in yaml.safe_load_all(file.read_text())]
        containers = [spec["template"]["spec"]["containers"][0] for spec in specs if "template" in spec]
        self.assertEqual(len(containers), 2)
        for container in containers:
            command = container["command"]
            used = {word for word in command if re.fullmatch(r"--[a-z-]+", word)}
            for variable in container.get("env", []):
                used.add("--" + variable["name"].removeprefix("FARHEAP_").lower().replace("_", "-"))
            self.assertLessEqual(used, flags_of(*command[: 2 if command[0] == "farheap" else 1]))


if __name__ == "__main__":
    unittest.main()
