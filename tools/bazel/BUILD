exports_files(["deps.bzl"])

config_setting(
    name = "libfuzzer",
    define_values = {"fuzzer": "libfuzzer"},
)

cc_library(
    name = "fuzz_main",
    testonly = True,
    srcs = select({
        ":libfuzzer": [],
        "//conditions:default": ["fuzz_main.cc"],
    }),
    linkopts = select({
        ":libfuzzer": ["-fsanitize=fuzzer"],
        "//conditions:default": [],
    }),
    visibility = ["//:__subpackages__"],
)
