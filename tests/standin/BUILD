cc_binary(
    name = "libibverbs.so.1",
    testonly = True,
    srcs = [
        "calls.cc",
        "calls.h",
        "library.cc",
    ],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libibverbs.so.1",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        "//base:sys",
    ],
)

# `tools/dev standin` runs every case, on every profile.
sh_test(
    name = "quick_test",
    srcs = ["run"],
    args = [
        "--quick",
        "-j3",
    ],
    data = glob([
        "*.py",
        "cases/*.py",
    ]) + [
        ":libibverbs.so.1",
        "//preload:libsmcsock-preload.so",
        "//smc/rendezvous/remote:remote_test",
        "//tests/faults:python_cases",
        "//tests/lab:shared",
        "//tests/lab:stream",
        "//tests/scenarios:python_cases",
        "//tests/scenarios:suite",
        "//tools:smcctl",
        "//wr:conformance_test",
        "//wr/verbs:device_test",
    ],
)
