package(default_visibility = ["//:__subpackages__"])

exports_files([
    "reason.cc",
    "version.h",
])

cc_library(
    name = "bytes",
    hdrs = ["bytes.h"],
)

cc_test(
    name = "bytes_test",
    size = "small",
    srcs = ["bytes_test.cc"],
    deps = [
        ":bytes",
        "@gtest",
    ],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
    deps = [":arch"],
)

cc_library(
    name = "linger_guard",
    srcs = ["linger_guard.cc"],
    hdrs = ["linger_guard.h"],
    deps = [
        ":arch",
        ":clock",
        ":glibc",
        ":sys",
    ],
)

cc_test(
    name = "linger_guard_test",
    size = "small",
    srcs = ["linger_guard_test.cc"],
    deps = [
        ":linger_guard",
        ":sys",
        "@gtest",
    ],
)

cc_library(
    name = "mapping",
    srcs = ["mapping.cc"],
    hdrs = ["mapping.h"],
    deps = [
        ":arch",
        ":private_fd",
        ":sys",
        ":unlocked_memory",
    ],
)

cc_test(
    name = "mapping_test",
    size = "small",
    srcs = ["mapping_test.cc"],
    deps = [
        ":mapping",
        "@gtest",
    ],
)

cc_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    deps = [
        ":check",
        ":clock",
        ":lock_rank",
        ":sys",
    ],
)

cc_test(
    name = "mutex_test",
    size = "small",
    srcs = ["mutex_test.cc"],
    deps = [
        ":mutex",
        "@gtest",
    ],
)

cc_library(
    name = "private_fd",
    srcs = [
        "above_limit.cc",
        "above_limit.h",
        "private_fd.cc",
    ],
    hdrs = ["private_fd.h"],
    deps = [
        ":clock",
        ":glibc",
        ":linger_guard",
        ":mutex",
        ":signal_deferral",
        ":sys",
    ],
)

cc_test(
    name = "private_fd_test",
    size = "small",
    srcs = ["private_fd_test.cc"],
    deps = [
        ":private_fd",
        "@gtest",
    ],
)

cc_library(
    name = "reason",
    srcs = ["reason.cc"],
    hdrs = ["reason.h"],
)

cc_library(
    name = "settings",
    srcs = [
        "log.cc",
        "settings.cc",
    ],
    hdrs = [
        "log.h",
        "settings.h",
    ],
    deps = [":sys"],
)

cc_test(
    name = "settings_test",
    size = "small",
    srcs = ["settings_test.cc"],
    deps = [
        ":settings",
        "@gtest",
    ],
)

cc_library(
    name = "sys",
    srcs = ["sys.cc"],
    hdrs = ["sys.h"],
    deps = [
        ":arch",
        ":clock",
    ],
)

cc_test(
    name = "sys_test",
    size = "small",
    srcs = ["sys_test.cc"],
    deps = [
        ":sys",
        "@gtest",
    ],
)

cc_library(
    name = "test_preemption",
    testonly = True,
    hdrs = ["test_preemption.h"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "allocator",
    hdrs = ["allocator.h"],
    deps = [
        ":glibc",
        ":mapping",
        ":mutex",
    ],
)

# Only for a shared library that keeps operator new to itself.
cc_library(
    name = "own_allocator",
    srcs = ["allocator.cc"],
    linkstatic = True,
    deps = [
        ":allocator",
        ":clock",
        ":reserve",
        ":signal_deferral",
        ":sys",
        ":unlocked_memory",
    ],
    alwayslink = True,
)

cc_library(
    name = "abstract_address",
    hdrs = ["abstract_address.h"],
    deps = [":bytes"],
)

cc_library(
    name = "check",
    hdrs = ["check.h"],
    deps = [":sys"],
)

cc_library(
    name = "lock_rank",
    hdrs = ["lock_rank.h"],
    deps = [
        ":check",
        ":glibc",
    ],
)

cc_library(
    name = "signal_deferral",
    srcs = ["signal_deferral.cc"],
    hdrs = ["signal_deferral.h"],
    deps = [
        ":clock",
        ":glibc",
        ":sys",
    ],
)

cc_test(
    name = "signal_deferral_test",
    size = "small",
    srcs = ["signal_deferral_test.cc"],
    linkstatic = True,
    deps = [
        ":signal_deferral",
        "@gtest",
    ],
)

cc_library(
    name = "arch",
    hdrs = ["arch.h"],
)

cc_library(
    name = "glibc",
    hdrs = ["glibc.h"],
)

cc_library(
    name = "glibc_floor",
    srcs = ["glibc_floor.cc"],
    linkstatic = True,
    alwayslink = True,
)

# Linked in, so that no host or image has to provide it.
cc_library(
    name = "sodium",
    linkopts = ["-l:libsodium.a"],
)

cc_library(
    name = "symbol_table",
    hdrs = ["symbol_table.h"],
)

cc_library(
    name = "unwinder",
    srcs = ["unwinder.cc"],
    linkstatic = True,
    deps = [":symbol_table"],
    alwayslink = True,
)

cc_test(
    name = "allocator_test",
    size = "small",
    srcs = ["allocator_test.cc"],
    linkstatic = True,
    deps = [
        ":allocator",
        ":own_allocator",
        ":reserve",
        "@gtest",
    ],
)

cc_test(
    name = "check_test",
    size = "small",
    srcs = ["check_test.cc"],
    copts = ["-UNDEBUG"],
    linkstatic = True,
    deps = [
        ":check",
        "@gtest",
    ],
)

cc_test(
    name = "lock_rank_test",
    size = "small",
    srcs = ["lock_rank_test.cc"],
    copts = ["-UNDEBUG"],
    linkstatic = True,
    deps = [
        ":lock_rank",
        ":mutex",
        "@gtest",
    ],
)

cc_library(
    name = "reserve",
    hdrs = ["reserve.h"],
)

cc_library(
    name = "timing",
    hdrs = ["timing.h"],
    deps = [":clock"],
)

cc_library(
    name = "unlocked_memory",
    srcs = ["unlocked_memory.cc"],
    hdrs = ["unlocked_memory.h"],
    deps = [
        ":arch",
        ":sys",
    ],
)

cc_library(
    name = "woke_peer",
    hdrs = ["woke_peer.h"],
    deps = [":glibc"],
)
