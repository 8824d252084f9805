py_library(
    name = "workloads",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = ["check_body.lua"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support"],
)

[py_test(
    name = program + "_test",
    timeout = "long",
    srcs = ["programs_test.py"],
    args = [program],
    data = ["//preload:libsmcsock-preload.so"],
    main = "programs_test.py",
    deps = [
        ":workloads",
        "//tests/support",
    ],
) for program in [
    "iperf3",
    "memcached",
    "nginx",
    "postgres",
    "redis",
    "sockperf",
]]

py_test(
    name = "dropped_root_test",
    srcs = ["dropped_root_test.py"],
    data = ["//preload:libsmcsock-preload.so"],
    # The sandbox has only one uid.
    tags = ["no-sandbox"],
    deps = [
        ":workloads",
        "//tests/support",
    ],
)
