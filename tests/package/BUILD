py_library(
    name = "examples",
    testonly = True,
    srcs = ["examples.py"],
    visibility = ["//tests/release:__pkg__"],
    deps = ["//tests/support"],
)

py_test(
    name = "floor_test",
    size = "small",
    srcs = ["floor_test.py"],
    data = [
        "//preload:libsmcsock-preload.so",
        "//tools/packaging:archive",
    ],
    deps = ["//tests/support"],
)

py_test(
    name = "installed_test",
    srcs = ["installed_test.py"],
    data = [
        "//tools/packaging:archive",
        "//tools/packaging:deb",
        "//tools/packaging:files",
    ],
    deps = [":examples"],
)

py_test(
    name = "workspace_test",
    timeout = "eternal",
    srcs = ["workspace_test.py"],
    # It copies the checkout. These are here so that a change runs it again.
    data = [
        "//tools/bazel:deps.bzl",
        "//tools/packaging:files",
    ],
    # Its build takes every core, which would starve other tests.
    tags = ["exclusive"],
    deps = [":examples"],
)
