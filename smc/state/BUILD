cc_library(
    name = "fallback",
    hdrs = ["fallback.h"],
    visibility = ["//smc:__subpackages__"],
    deps = ["//base:reason"],
)

cc_library(
    name = "layout",
    hdrs = [
        "family_layout.h",
        "layout.h",
        "pause.h",
    ],
    visibility = [
        "//smc:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

cc_library(
    name = "cause",
    hdrs = ["cause.h"],
    visibility = [
        "//smc:__subpackages__",
        "//tools:__subpackages__",
    ],
)

cc_library(
    name = "publisher",
    srcs = [
        "family.cc",
        "publisher.cc",
    ],
    hdrs = [
        "family.h",
        "publisher.h",
    ],
    visibility = ["//smc:__subpackages__"],
    deps = [
        ":layout",
        "//base:clock",
        "//base:glibc",
        "//base:mapping",
        "//base:mutex",
        "//base:private_fd",
        "//base:settings",
        "//base:sys",
        "//base:unlocked_memory",
    ],
)
