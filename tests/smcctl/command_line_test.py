"""smcctl's command line, and the commands that need no running process."""

import os
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.smcctl import ctl
from tests.smcctl.ctl import listing, smcctl
from tests.support import artifacts


class Scratch(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class UsageTest(unittest.TestCase):
    def test_a_mistake_exits_2_and_is_named(self):
        for words, named in [
            ("", "command"),
            ("conections", "conections"),
            ("--json connections", "--json"),
            ("connections --jsn", "--jsn"),
            ("connections 6379", "6379"),
            ("connections stats", "stats"),
            ("connections --pid redis", "redis"),
            ("connections --pid 1.5", "1.5"),
            ("connections --port 65536", "65536"),
            ("connections --port", "--port"),
            ("stats --json --prometheus", "--prometheus"),
            ("top --interval nan", "nan"),
            ("top --count 0", "--count"),
            ("run", "program"),
            ("run --", "program"),
            ("run --upgrade", "--upgrade"),
            ("run --upgrade soon echo ran", "soon"),
            ("run --ring-size 1.5M echo ran", "16KiB"),
            ("run --ports 0 echo ran", "--ports"),
            ("run --sumary echo ran", "--sumary"),
        ]:
            with self.subTest(words):
                done = smcctl(*words.split())
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(named, done.stderr.splitlines()[0])

    def test_version_and_help(self):
        self.assertRegex(smcctl("--version").stdout, r"^smcctl \d+\.\d+\.\d+\n$")
        self.assertEqual(smcctl("help", "top").stdout, smcctl("top", "-h").stdout)

    def test_text_fits_100_columns_without_colour(self):
        for words in ["--help", "run --help", "settings", "devices", "doctor"]:
            text = smcctl(*words.split(), env={"TERM": "xterm"}).stdout
            self.assertLessEqual(max(map(len, text.splitlines())), 100, words)
            self.assertNotIn("\033", text)

    def test_a_failed_write_is_a_failure(self):
        with open("/dev/full", "w") as full:
            self.assertEqual(smcctl("settings", stdout=full).returncode, 1)

    def test_devices_start_with_shm(self):
        first = listing("devices")[0]
        self.assertEqual((first["device"], first["state"]), ("shm", "ACTIVE"))

    def test_settings_show_values_and_what_is_ignored(self):
        env = {"SMCSOCK_UPGRADE": "Eager", "SMCSOCK_RING_SIZE": "1", "SMCSOCK_LGO": "1"}
        rows = {row["name"]: (row["value"], row["ignored"]) for row in listing("settings", env=env)}
        self.assertEqual(rows["SMCSOCK_UPGRADE"], ("Eager", False))
        self.assertEqual(rows["SMCSOCK_RING_SIZE"], ("1", True))
        self.assertEqual(rows["SMCSOCK_LOG"], (None, False))
        self.assertIn("SMCSOCK_LGO", smcctl("settings", env=env).stderr)


class RunTest(Scratch):
    def environment_of(self, *flags, **options):
        done = smcctl("run", *flags, "env", "-0", **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)

    def test_arguments_arrive_untouched(self):
        words = ["--help", "[a,b]", "", "--", "a b", "--log", "-x=1", "run"]
        for dashes in [], ["--"], ["--upgrade", "off"], ["--upgrade=off", "--"]:
            done = smcctl("run", *dashes, "printf", "%s\\n", *words)
            self.assertEqual((done.stdout.splitlines(), done.stderr), (words, ""))

    def test_it_execs(self):
        done = smcctl("run", "sh", "-c", "echo $PPID; exit 7")
        self.assertEqual((done.returncode, int(done.stdout)), (7, os.getpid()))

    def test_a_program_that_cannot_run(self):
        self.assertEqual(smcctl("run", self.folder / "none").returncode, 127)
        self.assertEqual(smcctl("run", self.folder).returncode, 126)

    def test_flags_become_settings(self):
        flags = "--ring-size 64k --ports 80 --ports 90-99,7 --summary --key-file key".split()
        env = self.environment_of(*flags, cwd=self.folder, env={"SMCSOCK_RING_SIZE": "1M"})
        self.assertEqual(
            {name: value for name, value in env.items() if name.startswith("SMCSOCK_")},
            {
                "SMCSOCK_RING_SIZE": "64k",
                "SMCSOCK_PORTS": "80,90-99,7",
                "SMCSOCK_SUMMARY": "on",
                "SMCSOCK_KEY_FILE": str(self.folder.resolve() / "key"),
            },
        )

    def test_it_keeps_other_preloads_and_adds_itself_once(self):
        env = self.environment_of(artifacts.smcctl(), "run", env={"LD_PRELOAD": "libm.so.6"})
        other, ours = env["LD_PRELOAD"].split(":")
        self.assertEqual((other, Path(ours).resolve()), ("libm.so.6", artifacts.preload()))

    def test_without_its_library_it_runs_nothing(self):
        done = smcctl("run", "echo", "ran", program=shutil.copy(artifacts.smcctl(), self.folder))
        self.assertEqual((done.returncode, done.stdout), (125, ""))
        self.assertIn("libsmcsock-preload.so", done.stderr)

    def compile(self, name, *flags, source=""):
        command = ["gcc", "-xc", "-", "-o", self.folder / name, *flags]
        subprocess.run(command, input=source + "int main(void) { return 3; }", text=True, check=True)
        return self.folder / name

    def assert_warns(self, program, words, **options):
        done = smcctl("run", program, **options)
        self.assertEqual(done.returncode, 3)
        self.assertIn(words, done.stderr)

    def test_it_warns_of_a_static_program_on_the_path_or_behind_a_script(self):
        static = self.compile("static", "-static-pie")
        self.assert_warns("static", "statically linked", env={"PATH": f"/none:{self.folder}"})
        script = self.folder / "script"
        script.write_text(f"#! {static} -x\n")
        script.chmod(0o755)
        self.assert_warns(script, f"{static} is statically linked")

    def test_it_warns_of_a_go_program_that_cannot_be_audited(self):
        mark = "void _cgo_topofstack(void) {}"
        self.assert_warns(self.compile("go", "-rdynamic", source=mark), "Go program")

    def test_it_warns_of_setuid_only_to_another_user(self):
        program = self.compile("setuid")
        program.chmod(0o4700)
        self.assertEqual(smcctl("run", program).stderr, "")
        try:
            os.chown(program, os.getuid() + 1, -1)
        except OSError:
            self.skipTest("needs a second uid")
        program.chmod(0o4700)
        self.assert_warns(program, "setuid")

    def test_damaged_section_headers_do_not_stop_it(self):
        program = self.compile("damaged")
        with program.open("r+b") as file:
            file.seek(0x28)  # e_shoff
            file.write(struct.pack("<Q", 2**64 - 8))
            file.seek(0x3C)  # e_shnum and e_shstrndx
            file.write(struct.pack("<HH", 0xFFFF, 0xFFFE))
        done = smcctl("run", program)
        self.assertEqual((done.returncode, done.stderr), (3, ""))


class KeygenTest(Scratch):
    def test_it_writes_a_private_key_and_replaces_one_only_by_force(self):
        home = {"HOME": str(self.folder)}
        key = self.folder / ".config/smcsock/key"
        self.assertIn(str(key), smcctl("keygen", env=home).stdout)
        self.assertEqual(key.stat().st_mode & 0o777, 0o600)
        first = key.read_text()
        again = smcctl("keygen", env=home)
        self.assertEqual((again.returncode, key.read_text()), (1, first))
        self.assertIn("--force", again.stderr)
        self.assertEqual(smcctl("keygen", "--force", key).returncode, 0)
        self.assertNotEqual(key.read_text(), first)

    def test_force_leaves_a_folder_alone(self):
        self.assertEqual(smcctl("keygen", "--force", self.folder).returncode, 1)
        self.assertTrue(self.folder.is_dir())


if __name__ == "__main__":
    ctl.main()
