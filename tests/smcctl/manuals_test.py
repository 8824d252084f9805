"""Keeps the docs, the man pages and the completion in step with the program."""

import re
import subprocess
import unittest

from tests.smcctl.ctl import listing, smcctl
from tests.support import artifacts


def read(path):
    return (artifacts.ROOT / path).read_text()


def man(page):
    return read(f"tools/packaging/man/{page}").replace("\\-", "-")


def rows(path, heading):
    """The cells of the first table after the heading."""
    table = re.search(r"\|---.*\n((?:\|.*\n)+)", read(path).split(heading, 1)[1])[1]
    return [line.replace("`", "")[2:-2].split(" | ") for line in table.splitlines()]


def commands():
    return re.findall(r"^  ([a-z][a-z-]*)  ", smcctl("--help").stdout, re.MULTILINE)


def complete(*words):
    script = """
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _smcctl "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
    """
    source = artifacts.ROOT / "tools/packaging/smcctl.bash"
    return smcctl("-c", script, source, artifacts.smcctl(), *words, program="bash").stdout.split()


class ManualsTest(unittest.TestCase):
    maxDiff = None

    def test_the_settings_page_is_the_table(self):
        settings = listing("settings")
        self.assertEqual(
            rows("docs/settings.md", "# Settings"),
            [[row["name"], row["values"], row["default"], row["help"]] for row in settings],
        )
        listed = re.findall(r"^\.B (SMCSOCK_\w+)", man("smcsock.7"), re.MULTILINE)
        self.assertEqual(listed, [row["name"] for row in settings])

    def test_troubleshooting_has_every_reason_in_order(self):
        source = re.sub(r'"\s+"', "", read("base/reason.cc"))
        reasons = re.findall(r'\{k\w+,\s+"(\w+)",\s+"(.*)"\}', source)
        self.assertEqual(reasons[0][0], "none")
        table = rows("docs/troubleshooting.md", "## Reasons")
        self.assertEqual([(code, words) for code, words, _remedy in table], reasons[1:])

    def test_every_command_and_flag_is_described(self):
        self.assertIn("connections", commands())
        for command in commands():
            usage = "" if command == "bench" else smcctl(command, "--help").stdout
            for word in {command, *re.findall(r"--[a-z-]+", usage)} - {"--help"}:
                self.assertIn(word, man("smcctl.1"))
                self.assertIn(word, read("docs/smcctl.md"))

    def test_every_call_of_the_api_is_named(self):
        calls = set(re.findall(r"\b(smcsock_\w+)\(", read("smc/api/smcsock.h")))
        self.assertEqual(set(re.findall(r"\bsmcsock_\w+", man("smcsock.3"))), calls)

    def test_man_pages_render_without_warnings(self):
        for page in "smcctl.1", "smcsock.3", "smcsock.7":
            command = ["groff", "-man", "-ww", "-z", artifacts.ROOT / "tools/packaging/man" / page]
            self.assertEqual(subprocess.check_output(command, stderr=subprocess.STDOUT), b"")

    def test_completion(self):
        self.assertEqual(complete("d"), ["devices", "drop-in", "doctor"])
        self.assertEqual(complete("top", "--p"), ["--pid", "--port"])
        self.assertEqual(complete("run", "--upgrade", "e"), ["eager"])
        self.assertEqual(complete("run", "--log", "info", "--su"), ["--summary"])
        self.assertIn("printenv", complete("run", "--summary", "--log", "info", "printe"))
        self.assertIn("printenv", complete("run", "--", "printe"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
