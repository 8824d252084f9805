cc_library(
    name = "key_file",
    srcs = [
        "generate.cc",
        "key_file.cc",
    ],
    hdrs = ["key_file.h"],
    visibility = [
        "//smc:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:sys",
    ],
)

cc_test(
    name = "key_file_test",
    size = "small",
    srcs = ["key_file_test.cc"],
    data = ["testdata/version1.txt"],
    deps = [
        ":key_file",
        "//base:settings",
        "@gtest",
    ],
)
