# `run` needs the git history, and so runs outside Bazel.

py_test(
    name = "release_test",
    srcs = [
        "names.py",
        "release_test.py",
    ],
    data = glob(["0.1.0/*"]) + ["//tools/packaging:files"],
    deps = [
        "//tests/package:examples",
        "//tests/smcctl:ctl",
        "//tests/support",
    ],
)
