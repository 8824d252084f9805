cc_library(
    name = "event_source",
    hdrs = ["event_source.h"],
    visibility = ["//smc:above_ring"],
)

cc_library(
    name = "liveness",
    srcs = ["liveness.cc"],
    hdrs = ["liveness.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        "//base:mapping",
        "//base:private_fd",
        "//base:sys",
    ],
)

cc_test(
    name = "liveness_test",
    size = "small",
    srcs = ["liveness_test.cc"],
    linkstatic = True,
    deps = [
        ":liveness",
        "@gtest",
    ],
)

cc_library(
    name = "link_events",
    srcs = ["link_events.cc"],
    hdrs = ["link_events.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        ":event_source",
        ":liveness",
        "//linkgroup:link",
        "//smc/mailbox",
        "//wr:provider",
    ],
)

cc_test(
    name = "link_events_test",
    size = "small",
    srcs = ["link_events_test.cc"],
    linkstatic = True,
    deps = [
        ":link_events",
        ":liveness",
        "//linkgroup:test_groups",
        "//wr:provider",
        "@gtest",
    ],
)

cc_library(
    name = "mapped_transport",
    srcs = ["mapped_transport.cc"],
    hdrs = ["mapped_transport.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        ":transport",
        "//base:signal_deferral",
        "//base:sys",
        "//base:woke_peer",
    ],
)

cc_library(
    name = "rdma_transport",
    srcs = ["rdma_transport.cc"],
    hdrs = ["rdma_transport.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        ":transport",
        "//base:settings",
    ],
)

cc_library(
    name = "ring_header",
    hdrs = ["ring_header.h"],
    visibility = ["//smc:above_ring"],
    deps = ["//linkgroup:ring_pool"],
)

cc_library(
    name = "ring_view",
    hdrs = ["ring_view.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        ":ring_header",
        "//base:bytes",
    ],
)

cc_library(
    name = "transport",
    srcs = ["transport.cc"],
    hdrs = ["transport.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        ":event_source",
        ":link_events",
        ":liveness",
        ":ring_view",
        "//base:bytes",
        "//base:check",
        "//base:clock",
        "//base:mapping",
        "//base:mutex",
        "//base:reason",
        "//base:sys",
        "//linkgroup:link",
        "//linkgroup:ring_pool",
        "//smc/protocol:cdc",
        "//smc/protocol:notice",
    ],
)

cc_test(
    name = "transport_test",
    size = "small",
    srcs = ["transport_test.cc"],
    linkstatic = True,
    deps = [
        ":mapped_transport",
        ":rdma_transport",
        ":transport",
        "//base:settings",
        "//base:sys",
        "//base:test_preemption",
        "//linkgroup:test_groups",
        "@gtest",
    ],
)
