cc_library(
    name = "handover",
    srcs = ["handover.cc"],
    hdrs = ["handover.h"],
    visibility = ["//smc:above_lease"],
)

cc_library(
    name = "ring_pair",
    srcs = ["ring_pair.cc"],
    hdrs = [
        "ring_header.h",
        "ring_pair.h",
    ],
    visibility = ["//smc:above_lease"],
    deps = [
        "//base:bytes",
        "//base:mapping",
        "//base:mutex",
        "//base:sys",
        "//linkgroup:link",
        "//linkgroup:ring_pool",
        "//smc/protocol:cdc",
        "//smc/ring:event_source",
    ],
)

cc_library(
    name = "handover_model",
    testonly = True,
    srcs = ["handover_model.cc"],
    hdrs = ["handover_model.h"],
    # Millions of states on one thread: TSan would add only minutes.
    copts = ["-fno-sanitize=thread"],
    deps = [":handover"],
)

cc_test(
    name = "handover_test",
    timeout = "long",
    srcs = ["handover_test.cc"],
    deps = [
        ":handover",
        ":handover_model",
        "@gtest",
    ],
)

cc_test(
    name = "ring_pair_test",
    size = "small",
    srcs = ["ring_pair_test.cc"],
    linkstatic = True,
    deps = [
        ":ring_pair",
        "//base:settings",
        "//base:test_preemption",
        "//linkgroup:test_groups",
        "@gtest",
    ],
)
