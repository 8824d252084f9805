cc_test(
    name = "api_test",
    srcs = [
        "misuse_test.cc",
        "pair.h",
        "poller_test.cc",
        "process_test.cc",
        "socket_test.cc",
        "zero_copy_test.cc",
    ],
    deps = [
        "//smc:smcsock",
        "@gtest",
    ],
)

py_test(
    name = "programs_test",
    srcs = ["programs_test.py"],
    data = [
        "plain_echo.py",
        ":api_test",
        "//examples:echo_server",
        "//examples:zero_copy_client",
        "//preload:libsmcsock-preload.so",
        "//smc:libsmcsock.so",
        "//smc/api:smcsock.h",
    ],
    deps = ["//tests/support"],
)

py_test(
    name = "privileged_test",
    srcs = ["privileged_test.py"],
    data = [
        "//examples:echo_server.c",
        "//examples:zero_copy_client",
        "//smc:libsmcsock.so.0",
        "//smc/api:smcsock.h",
        "//tools:smcctl",
    ],
    # The sandbox has only one user and one group.
    tags = ["no-sandbox"],
    deps = ["//tests/support"],
)
