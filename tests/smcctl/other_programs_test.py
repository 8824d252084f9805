"""Programs that cannot load the library run without it, and one line says so."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.support import artifacts

SOURCE = """
#include <stdio.h>
#include <stdlib.h>
int main(void) { puts(getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : "none"); return 3; }
"""
# Each runs the program at $0, whose folder is on the PATH.
SPAWN = "import os, sys; p = sys.argv[1]; e = os.environ; "
WAIT = "; sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"
PARENTS = {
    "smcctl": [],
    "execve": ["sh", "-c", '"$0"; exit $?'],
    "execvp": ["sh", "-c", 'exec env "${0##*/}"'],
    "execv": ["python3", "-c", SPAWN + "os.execv(p, [p])"],
    "fexecve": ["python3", "-c", SPAWN + "os.execve(os.open(p, os.O_RDONLY), [p], e)"],
    "posix_spawn": ["python3", "-c", SPAWN + "os.posix_spawn(p, [p], e)" + WAIT],
    "posix_spawnp": ["python3", "-c", SPAWN + "os.posix_spawnp(p.split('/')[-1], [p], e)" + WAIT],
    "system": ["python3", "-c", SPAWN + "sys.exit(os.system(p) >> 8)"],
}


class OtherProgramsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.musl, cls.static, cls.glibc = (cls.folder / name for name in ("m", "s", "g"))
        for command in (
            ["musl-gcc", "-o", cls.musl],
            ["musl-gcc", "-static", "-o", cls.static],
            ["gcc", "-o", cls.glibc],
        ):
            subprocess.run([*command, "-xc", "-"], input=SOURCE, text=True, check=True)

    def start(self, command, **variables):
        environment = artifacts.plain_env() | {"PATH": f"/usr/bin:{self.folder}"} | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def smcctl_run(self, *command, **variables):
        return self.start([artifacts.smcctl(), "run", "--", *command], **variables)

    def assert_one_line(self, done, words):
        self.assertEqual(done.returncode, 3, done.stderr)
        self.assertRegex(done.stderr, rf"\A.*{words}.*, so it stays on TCP\n\Z")

    def test_a_musl_program_runs_however_it_is_started(self):
        for name, parent in PARENTS.items():
            with self.subTest(name):
                done = self.smcctl_run(*parent, self.musl)
                self.assert_one_line(done, "musl")
                self.assertEqual(done.stdout, "none\n")

    def test_an_ordinary_program_keeps_the_library_and_gets_no_line(self):
        for name, parent in PARENTS.items():
            with self.subTest(name):
                done = self.smcctl_run(*parent, self.glibc)
                self.assertEqual((done.returncode, done.stderr), (3, ""))
                self.assertIn("libsmcsock-preload.so", done.stdout)

    def test_a_static_program_keeps_it_for_its_children(self):
        done = self.smcctl_run(*PARENTS["execve"], self.static)
        self.assert_one_line(done, "statically linked")
        self.assertIn("libsmcsock-preload.so", done.stdout)

    def test_the_line_is_not_mixed_into_output_that_a_parent_collects(self):
        done = self.smcctl_run("sh", "-c", 'echo "$("$0" 2>&1)"', self.musl)
        self.assertEqual((done.stdout, done.stderr), ("none\n", ""))

    def test_a_script_is_judged_by_its_interpreter(self):
        script = self.folder / "script"
        script.write_text(f"#! {self.musl} -x\n")
        script.chmod(0o755)
        self.assert_one_line(self.smcctl_run(*PARENTS["execve"], script), f"{self.musl} is built")

    def test_a_dynamic_loader_is_judged_by_its_library(self):
        self.assert_one_line(self.smcctl_run("/lib/ld-musl-x86_64.so.1", self.musl), "musl")
        done = self.smcctl_run("/lib64/ld-linux-x86-64.so.2", self.glibc)
        self.assertEqual((done.returncode, done.stderr), (3, ""))

    def test_other_preloads_stay(self):
        other = self.folder / "other.so"
        subprocess.run(["gcc", "-shared", "-nostdlib", "-o", other, "-xc", os.devnull], check=True)
        done = self.smcctl_run(*PARENTS["execve"], self.musl, LD_PRELOAD=str(other))
        self.assertEqual(done.stdout, f"{other}\n")

    def test_without_smcctl_a_child_runs_in_silence(self):
        done = self.start([*PARENTS["execve"], self.musl], LD_PRELOAD=str(artifacts.preload()))
        self.assertEqual((done.returncode, done.stderr), (3, ""))

    def test_a_file_that_cannot_be_run_gives_the_usual_error(self):
        copy = self.folder / "unrunnable"
        copy.write_bytes(self.musl.read_bytes())
        done = self.smcctl_run(*PARENTS["execve"], copy)
        self.assertEqual(done.returncode, 126)
        self.assertNotIn("TCP", done.stderr)


if __name__ == "__main__":
    unittest.main()
