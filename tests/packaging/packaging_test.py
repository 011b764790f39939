#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""The man pages are well formed, the completion works, and the manifests agree with the programs."""

import json
import os
import re
import socket
import subprocess
import unittest
from pathlib import Path
from unittest import mock

import yaml

from tests.support.harness import DIST, Memserver, isolate_network, require_userfaultfd, wait_until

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
        specs = [item.get("spec", {}) for file in files for item in yaml.safe_load_all(file.read_text())]
        containers = [spec["template"]["spec"]["containers"][0] for spec in specs if "template" in spec]
        self.assertEqual(len(containers), 3)
        for container in containers:
            words = " ".join(container["command"]).split()
            command = words[words.index("farheap"):words.index("--")] if "--" in words else words
            used = {word for word in command if re.fullmatch(r"--[a-z-]+", word)}
            for variable in container.get("env", []):
                flag = "--" + variable["name"].removeprefix("FARHEAP_").lower().replace("_", "-")
                self.assertIn(flag, flags_of("farheap", "run"))
            self.assertLessEqual(used, flags_of(*command[: 2 if command[0] == "farheap" else 1]))

    def test_the_host_service_takes_the_settings_of_its_manifest(self):
        settings, daemons = yaml.safe_load_all(Path("packaging/kubernetes/host.yaml").read_text())
        [container, *_] = daemons["spec"]["template"]["spec"]["containers"]
        variables = {each["name"]: each["value"] for each in container["env"]}
        # It reads them, and then finds the next flag wrong.
        command = ["farheap", "host", "--config=/dev/stdin", "--only=nothing"]
        result = subprocess.run(command, env=ENVIRONMENT | variables, input=settings["data"]["host.conf"],
                                capture_output=True, text=True)
        self.assertIn("'nothing' is no part", result.stderr)

    def test_every_flag_of_a_job_has_a_variable_that_gets_no_warning(self):
        flags = set().union(*(flags_of("farheap", command) for command in ("run", "mount", "swap", "bench")))
        names = ["FARHEAP_" + flag[2:].upper().replace("-", "_") for flag in flags]
        environment = ENVIRONMENT | dict.fromkeys([*names, "FARHEAP_SERVERS"], "")
        said = subprocess.run(["farheap", "run", "--help"], env=environment, capture_output=True, text=True).stderr
        self.assertRegex(said, r"\Afarheap: .*'FARHEAP_SERVERS'.*did you mean FARHEAP_SERVER\?\n\Z")

    def test_the_sample_job_gives_its_memory_back_before_its_container_ends(self):
        container = ["unshare", "--pid", "--fork", "--mount-proc"]
        if subprocess.call([*container, "true"]) != 0:
            self.skipTest("this user may not make namespaces")
        require_userfaultfd()
        isolate_network()  # The script waits for every job that it can see.
        job = yaml.safe_load(Path("packaging/kubernetes/job.yaml").read_text())["spec"]["template"]["spec"]
        command = [word.replace("auto", "8M") for word in job["containers"][0]["command"]]
        with Memserver("tcp://127.0.0.1:0", "--capacity=256M") as server:
            settings = {"FARHEAP_SERVER": server.url, "FARHEAP_ASSUME_NO_PINNING": "1"}
            work = f"seq 999999 | sort -S 1G | (read; farheap status --json {server.url}); exit 3"
            result = subprocess.run([*container, *command, "bash", "-c", work], env=ENVIRONMENT | settings,
                                    stdout=subprocess.PIPE, timeout=120)
            self.assertEqual(result.returncode, 3)
            self.assertGreater(json.loads(result.stdout)["used_bytes"], 0)
            wait_until(lambda: json.loads(output("farheap", "status", "--json", server.url))["clients"] == 0,
                       "the session to end", 30)

    def test_a_server_tells_systemd_when_it_is_ready(self):
        name = f"farheap-test-{os.getpid()}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind("\0" + name)
            systemd.settimeout(60)
            with mock.patch.dict(os.environ, NOTIFY_SOCKET="@" + name), Memserver("tcp://127.0.0.1:0", "--capacity=2M"):
                self.assertEqual(systemd.recv(100), b"READY=1")


if __name__ == "__main__":
    unittest.main()
