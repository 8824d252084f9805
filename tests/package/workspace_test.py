"""Another Bazel workspace fetches this one by a git URL, and runs the examples on it."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.package import examples
from tests.support import artifacts, netns, processes

BUILD_TIMEOUT = 1500
BUILD = """
cc_binary(name = "server", srcs = ["echo_server.c"], deps = ["@smcsock//smc:smcsock"])
cc_binary(name = "client", srcs = ["zero_copy_client.cc"], deps = ["@smcsock//smc:smcsock"])
"""


def publish(checkout, repository):
    """Commits the checkout as it is now, saved changes included. Returns the commit."""
    ignore = shutil.ignore_patterns(".*", "bazel-*", "dist", "user.bazelrc")
    shutil.copytree(checkout, repository, symlinks=True, ignore=ignore)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]:
        processes.run([*git, *words])
    return processes.run([*git, "rev-parse", "HEAD"]).strip()


class WorkspaceTest(unittest.TestCase):
    def test_the_documented_workspace_builds_and_runs_the_examples(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        checkout = (artifacts.ROOT / "README.md").resolve().parent
        commit = publish(checkout, folder / "smcsock")

        user = folder / "user"
        shutil.copytree(checkout / "examples", user)
        (user / "BUILD").write_text(BUILD)
        guide = (checkout / "docs/deployment.md").read_text()
        text = re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]
        text = text.replace("COMMIT", commit).replace("URL", (folder / "smcsock").as_uri())
        (user / "WORKSPACE").write_text(text)

        # --batch leaves no server behind.
        bazel = ["bazel", "--batch", "--nohome_rc", f"--output_user_root={folder / 'out'}"]
        processes.run(
            [*bazel, "build", "--nosandbox_debug", "--cxxopt=-std=c++20", "//:all"],
            timeout=BUILD_TIMEOUT,
            cwd=user,
            env={**artifacts.plain_env(), "HOME": str(folder), "USER": "test"},
        )
        examples.check(self, user / "bazel-bin/server", user / "bazel-bin/client")


if __name__ == "__main__":
    netns.enter()
    unittest.main(verbosity=2)
