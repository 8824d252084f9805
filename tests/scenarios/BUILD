load(":defs.bzl", "suite_test")

filegroup(
    name = "suite",
    srcs = [
        "harness.py",
        "library_no_stall_timer.c",
        "suite.py",
        "two_namespaces.py",
        "//tests/support",
    ] + glob(["cases/*.h"]),
    visibility = ["//tests:__subpackages__"],
)

filegroup(
    name = "python_cases",
    srcs = glob(["cases/*.py"]),
    visibility = ["//tests/standin:__pkg__"],
)

[config_setting(
    name = name,
    values = {"copt": "-fsanitize=" + name},
) for name in ("address", "thread", "undefined")]

THREADED = [
    "threads",
    "concurrency",
    "epoll_sets",
]

suite_test(
    name = "default_test",
    args = ["-j3"] + select({
        ":address": THREADED + ["signals"],
        # These two fail on ThreadSanitizer's runtime alone: it holds signals back until a call
        # returns, and counts closing a descriptor that another thread reads as a race.
        ":thread": THREADED + [
            "--exclude=signal_restarts",
            "--exclude=close_from_another_thread",
        ],
        "//conditions:default": [],
    }),
)

suite_test(
    name = "one_core_test",
    args = [
        "--one-core",
        "-j2",
    ],
)

# The path that RDMA takes, without a device.
suite_test(
    name = "unmapped_test",
    args = [
        "-j3",
        # Nothing says where a killed writer's bytes end, so its reader gets a reset and not EOF.
        "--exclude=*writer_killed",
    ],
    env = {"SMCSOCK_MAP_RINGS": "off"},
)

py_test(
    name = "exports_test",
    size = "small",
    srcs = ["exports_test.py"],
    data = ["//preload:libsmcsock-preload.so"],
    deps = ["//tests/support"],
)
