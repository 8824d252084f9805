"""Uses the .deb, the archive and an installed prefix from outside the checkout."""

import json
import os
import re
import shlex
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.package import examples
from tests.support import artifacts, netns, processes

REDIS_PORT = 6379


def run(*command, **settings):
    return processes.run(command, env={**artifacts.plain_env(), **settings}, cwd="/")


class Installed:
    """What must hold wherever the files are. A subclass sets `prefix` and `build_env`."""

    def setUp(self):
        if artifacts.preload_env()["LD_PRELOAD"] != str(artifacts.preload()):
            self.skipTest("a sanitized build is not for installing")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_it_accelerates_redis(self):
        smcctl = self.prefix / "bin/smcctl"
        command = [smcctl, "run", "redis-server", "--port", REDIS_PORT, "--save", ""]
        env = artifacts.plain_env()
        with processes.serve(command, REDIS_PORT, env=env, cwd=self.folder) as server:
            self.assertIn(str(self.prefix), Path(f"/proc/{server.pid}/maps").read_text())
            requests, size, before = 20_000, 4000, netns.lo_bytes()
            run(smcctl, "run", "redis-benchmark", "-t", "set", "-c", 1, "-n", requests, "-d", size)
            self.assertLess(netns.lo_bytes() - before, requests * size * 0.05)
            stats = json.loads(run(smcctl, "stats", "--json", "--pid", server.pid))
            self.assertGreater(stats["received"]["shm_bytes"], requests * size * 0.95)

    def test_the_examples_build_with_pkg_config_alone(self):
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "smcsock", **self.build_env))
        sources = self.prefix / "share/doc/smcsock/examples"
        server, client = self.folder / "server", self.folder / "client"
        run("gcc", sources / "echo_server.c", *flags, "-o", server)
        run("g++", "-std=c++20", sources / "zero_copy_client.cc", *flags, "-o", client)
        examples.check(self, server, client, **self.run_env)

    def test_every_link_in_the_docs_leads_somewhere(self):
        def prose(page):
            return re.sub(r"(?s)```.*?```", "", page.read_text())

        def anchors(page):
            headings = re.findall(r"(?m)^#+ (.*)", prose(page))
            return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

        followed, dead = 0, []
        for page in (self.prefix / "share/doc/smcsock").rglob("*.md"):
            for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                followed += 1
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    dead.append(f"{page.name}: {link}")
        self.assertEqual(dead, [])
        self.assertGreater(followed, 50)

    def test_it_has_manuals_and_completion(self):
        for section, name in (1, "smcctl"), (3, "smcsock"), (7, "smcsock"):
            self.assertIn("SEE ALSO", run("man", "-M", self.prefix / "share/man", section, name))
        self.assertTrue((self.prefix / "share/bash-completion/completions/smcctl").is_file())


class PrefixTest(Installed, unittest.TestCase):
    def setUp(self):
        super().setUp()
        first = self.folder / "first"
        for _ in range(2):  # The second time is an upgrade.
            processes.run(["tools/packaging/install", ".", first], cwd=artifacts.ROOT)
        self.prefix = Path(shutil.move(first, self.folder / "moved here"))
        self.build_env = {"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        self.run_env = {}


class Packaged(Installed):
    def test_it_has_the_notices_of_what_is_linked_in(self):
        text = (self.prefix / "share/doc/smcsock/copyright").read_text()
        headings = re.findall(r"^======== (\S+)", text, re.MULTILINE)
        self.assertLessEqual({"abseil", "cli11", "libsodium", "nlohmann-json3"}, set(headings))
        self.assertIn("GCC RUNTIME LIBRARY EXCEPTION", text)
        self.assertIn("TERMS AND CONDITIONS FOR USE, REPRODUCTION", text)  # Apache's, in full.


class ArchiveTest(Packaged, unittest.TestCase):
    def setUp(self):
        super().setUp()
        place = self.folder / "unpacked here"
        place.mkdir()
        run("tar", "-xf", artifacts.built("tools/packaging", "smcsock.tar.gz"), "-C", place)
        [self.prefix] = place.iterdir()
        self.build_env = {"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        self.run_env = {}


class DebTest(Packaged, unittest.TestCase):
    """Unpacks the package under a folder that stands in for /, so that it needs no root."""

    def setUp(self):
        super().setUp()
        self.deb = artifacts.built("tools/packaging", "smcsock.deb")
        run("dpkg-deb", "--extract", self.deb, self.folder)
        self.prefix = self.folder / "usr"
        libdir = self.prefix / "lib/x86_64-linux-gnu"
        self.build_env = {
            "PKG_CONFIG_LIBDIR": str(libdir / "pkgconfig"),
            "PKG_CONFIG_SYSROOT_DIR": str(self.folder),
        }
        self.run_env = {"LD_LIBRARY_PATH": str(libdir)}

    def test_it_depends_on_all_that_it_links_or_loads(self):
        depends = re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", self.deb, "Depends"))
        provided = {os.path.basename(path) for path in run("dpkg", "-L", *depends).splitlines()}
        used = set()
        for binary in [self.prefix / "bin/smcctl", *self.prefix.glob("lib/**/libsmcsock*")]:
            names = re.findall(rb"\0(lib[\w+]+\.so\.\d+)(?=\0)", binary.read_bytes())
            used |= {name.decode() for name in names}
        self.assertLessEqual({"libc.so.6", "libibverbs.so.1"}, used)
        self.assertEqual(used - provided - {"libsmcsock.so.0"}, set())

    def test_it_installs_on_glibc_2_34(self):
        depends = run("dpkg-deb", "--field", self.deb, "Depends")
        self.assertEqual(re.findall(r"\S+ \(.*?\)", depends), ["libc6 (>= 2.34)"])

    def test_its_files_belong_to_root_and_only_root_may_write(self):
        for line in run("dpkg-deb", "--contents", self.deb).splitlines():
            self.assertRegex(line, r"^(-rw-r--r--|[-d]rwxr-xr-x|lrwxrwxrwx) root/root ")


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
