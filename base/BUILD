package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "bytes",
    hdrs = ["bytes.h"],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
)

cc_library(
    name = "mapping",
    srcs = ["mapping.cc"],
    hdrs = ["mapping.h"],
    deps = [
        ":private_fd",
        ":sys",
    ],
)

cc_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    deps = [":sys"],
)

cc_library(
    name = "private_fd",
    srcs = ["private_fd.cc"],
    hdrs = ["private_fd.h"],
    deps = [
        ":mutex",
        ":sys",
    ],
)

cc_library(
    name = "reason",
    srcs = ["reason.cc"],
    hdrs = ["reason.h"],
)

cc_library(
    name = "section",
    srcs = ["section.cc"],
    hdrs = ["section.h"],
    deps = [
        ":clock",
        ":sys",
    ],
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

cc_library(
    name = "sys",
    srcs = ["sys.cc"],
    hdrs = ["sys.h"],
    deps = [":clock"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)
