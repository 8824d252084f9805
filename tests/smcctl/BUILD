py_library(
    name = "ctl",
    testonly = True,
    srcs = ["ctl.py"],
    data = [
        "//preload:libsmcsock-preload.so",
        "//tools:smcctl",
    ],
    visibility = ["//tests/release:__pkg__"],
    deps = ["//tests/support"],
)

[py_test(
    name = name,
    srcs = [name + ".py"],
    deps = [":ctl"],
) for name in [
    "check_test",
    "command_line_test",
    "doctor_test",
    "listings_test",
    "old_kernel_test",
    "other_programs_test",
    "shared_dir_test",
]]

py_test(
    name = "keys_test",
    srcs = ["keys_test.py"],
    # The sandbox has only one user.
    tags = ["no-sandbox"],
    deps = [":ctl"],
)

py_test(
    name = "manuals_test",
    size = "small",
    srcs = ["manuals_test.py"],
    data = [
        "//base:reason.cc",
        "//docs",
        "//smc/api:smcsock.h",
        "//tools/packaging:manuals",
    ],
    deps = [":ctl"],
)

py_library(
    name = "puppet",
    testonly = True,
    srcs = ["puppet.py"],
    deps = [":ctl"],
)

[py_test(
    name = name,
    timeout = "long",
    srcs = [name + ".py"],
    deps = [":puppet"],
) for name in [
    "pause_test",
    "reasons_test",
]]

py_test(
    name = "metrics_test",
    srcs = ["metrics_test.py"],
    data = [
        "alerts.yml",
        "//docs",
    ],
    deps = [":puppet"],
)
