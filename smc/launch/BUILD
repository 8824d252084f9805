cc_library(
    name = "elf_file",
    srcs = ["elf_file.cc"],
    hdrs = ["elf_file.h"],
    visibility = ["//smc:above_launch"],
    deps = ["//base:arch"],
)

cc_library(
    name = "file",
    hdrs = ["file.h"],
    visibility = ["//smc:above_launch"],
    deps = ["//base:sys"],
)

cc_library(
    name = "launch",
    srcs = ["launch.cc"],
    hdrs = ["launch.h"],
    visibility = ["//smc:above_launch"],
    deps = [
        ":file",
        ":names",
        ":program",
        "//base:settings",
        "//base:sys",
    ],
)

cc_library(
    name = "names",
    hdrs = ["names.h"],
    visibility = ["//smc:above_launch"],
)

cc_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    visibility = ["//smc:above_launch"],
    deps = [
        ":elf_file",
        ":file",
        "//base:sys",
    ],
)
