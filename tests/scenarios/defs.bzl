"""Runs a folder of cases against the preload."""

load("@rules_shell//shell:sh_test.bzl", "sh_test")

_PRELOAD = "//preload:libsmcsock-preload.so"

def suite_test(name, args = [], **kwargs):
    """A test that calls this package's `run` on its `cases/`."""
    sh_test(
        name = name,
        srcs = ["run"],
        args = ["--preload", "$(location %s)" % _PRELOAD, "-v"] + args,
        data = native.glob(["cases/*"]) + [_PRELOAD, "//tests/scenarios:suite"],
        **kwargs
    )
