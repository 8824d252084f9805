# Millions of states on one thread: TSan would add only minutes.
MODEL_COPTS = ["-fno-sanitize=thread"]

cc_library(
    name = "handover",
    srcs = ["handover.cc"],
    hdrs = ["handover.h"],
    visibility = ["//smc:above_lease"],
    deps = [":stream_reader"],
)

cc_library(
    name = "driver",
    srcs = ["driver.cc"],
    hdrs = ["driver.h"],
    deps = [
        ":handover",
        ":lease_io",
        ":stream_reader",
        "//base:check",
        "//base:reason",
        "//smc/protocol:notice",
    ],
)

cc_library(
    name = "gate",
    hdrs = ["gate.h"],
    visibility = ["//smc:above_lease"],
    deps = ["//base:signal_deferral"],
)

cc_library(
    name = "lease_io",
    hdrs = ["lease_io.h"],
    deps = [
        "//base:reason",
        "//smc/protocol:notice",
        "//smc/tcp:tcp_input",
    ],
)

cc_library(
    name = "lease_record",
    srcs = ["lease_record.cc"],
    hdrs = ["lease_record.h"],
    deps = [
        "//base:reason",
        "//base:settings",
        "//smc/state:layout",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "lease_site",
    hdrs = ["lease_site.h"],
    visibility = ["//smc:above_lease"],
    deps = [
        ":gate",
        ":unseen_waiter",
        ":watch_list",
        "//base:mutex",
        "//smc/state:layout",
        "//smc/tcp:tcp_socket",
    ],
)

cc_library(
    name = "lease_timer",
    srcs = ["lease_timer.cc"],
    hdrs = ["lease_timer.h"],
    visibility = ["//smc:above_lease"],
    deps = [
        ":lease",
        ":stall_detector",
        "//base:clock",
        "//base:reason",
        "//base:timing",
        "//smc/state:publisher",
        "//smc/tcp",
    ],
)

cc_library(
    name = "push_back",
    srcs = ["push_back.cc"],
    hdrs = ["push_back.h"],
    deps = [
        "//base:clock",
        "//base:mutex",
        "//base:timing",
    ],
)

cc_library(
    name = "socket_io",
    srcs = ["socket_io.cc"],
    hdrs = ["socket_io.h"],
    deps = [
        ":lease_io",
        ":lease_site",
        "//base:settings",
        "//base:sys",
        "//base:timing",
        "//linkgroup:outbox",
        "//smc/ring:transport",
        "//smc/state:publisher",
        "//smc/tcp",
        "//smc/tcp:ownership",
        "//smc/tcp:retry_pause",
    ],
)

cc_library(
    name = "stall_detector",
    srcs = ["stall_detector.cc"],
    hdrs = ["stall_detector.h"],
    deps = [
        "//base:clock",
        "//base:timing",
    ],
)

cc_library(
    name = "stream_reader",
    srcs = ["stream_reader.cc"],
    hdrs = ["stream_reader.h"],
    deps = [
        "//base:sys",
        "//smc/ring:ring_view",
        "//smc/tcp:tcp_input",
    ],
)

cc_library(
    name = "watch_list",
    srcs = ["watch_list.cc"],
    hdrs = ["watch_list.h"],
    visibility = ["//smc:above_lease"],
    deps = [
        "//base:mutex",
        "//smc/ring:transport",
    ],
)

cc_library(
    name = "lease",
    srcs = ["lease.cc"],
    hdrs = ["lease.h"],
    visibility = ["//smc:above_lease"],
    deps = [
        ":driver",
        ":lease_record",
        ":lease_site",
        ":push_back",
        ":socket_io",
        ":stream_reader",
        ":tail",
        "//base:check",
        "//base:clock",
        "//base:mutex",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//base:timing",
        "//smc/mailbox",
        "//smc/mailbox:tcp_watch",
        "//smc/ring:event_source",
        "//smc/ring:transport",
        "//smc/state:publisher",
        "//smc/tcp",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "model_state",
    testonly = True,
    hdrs = ["model_state.h"],
)

cc_library(
    name = "model_tcp",
    testonly = True,
    srcs = ["model_tcp.cc"],
    hdrs = ["model_tcp.h"],
    copts = MODEL_COPTS,
    deps = [
        ":model_state",
        "//smc/tcp:tcp_input",
    ],
)

cc_library(
    name = "model_io",
    testonly = True,
    srcs = ["model_io.cc"],
    hdrs = ["model_io.h"],
    copts = MODEL_COPTS,
    deps = [
        ":lease_io",
        ":model_state",
        ":model_tcp",
        "//base:reason",
        "//smc/protocol:notice",
        "//smc/ring:ring_header",
    ],
)

cc_library(
    name = "model_process",
    testonly = True,
    srcs = ["model_process.cc"],
    hdrs = ["model_process.h"],
    copts = MODEL_COPTS,
    deps = [
        ":driver",
        ":model_io",
        ":model_state",
        ":stream_reader",
        "//smc/ring:ring_header",
    ],
)

cc_library(
    name = "model_world",
    testonly = True,
    srcs = ["model_world.cc"],
    hdrs = ["model_world.h"],
    copts = MODEL_COPTS,
    deps = [
        ":model_io",
        ":model_process",
        ":model_state",
        ":model_tcp",
    ],
)

cc_library(
    name = "handover_model",
    testonly = True,
    srcs = ["handover_model.cc"],
    hdrs = ["handover_model.h"],
    copts = MODEL_COPTS,
    deps = [
        ":model_world",
    ],
)

cc_test(
    name = "handover_test",
    size = "medium",
    srcs = ["handover_test.cc"],
    linkstatic = True,
    deps = [
        ":handover_model",
        "@gtest",
    ],
)

cc_test(
    name = "stream_reader_test",
    size = "small",
    srcs = ["stream_reader_test.cc"],
    linkstatic = True,
    deps = [
        ":stream_reader",
        "@gtest",
    ],
)

cc_test(
    name = "push_back_test",
    size = "small",
    srcs = ["push_back_test.cc"],
    linkstatic = True,
    deps = [
        ":push_back",
        "//base:timing",
        "@gtest",
    ],
)

cc_test(
    name = "stall_detector_test",
    size = "small",
    srcs = ["stall_detector_test.cc"],
    linkstatic = True,
    deps = [
        ":stall_detector",
        "//base:timing",
        "@gtest",
    ],
)

cc_test(
    name = "gate_test",
    size = "small",
    srcs = ["gate_test.cc"],
    linkstatic = True,
    deps = [
        ":gate",
        "@gtest",
    ],
)

cc_library(
    name = "unseen_waiter",
    hdrs = ["unseen_waiter.h"],
    visibility = ["//smc:above_lease"],
    deps = [
        "//base:clock",
        "//base:mutex",
        "//base:timing",
    ],
)

cc_test(
    name = "unseen_waiter_test",
    size = "small",
    srcs = ["unseen_waiter_test.cc"],
    deps = [
        ":unseen_waiter",
        "@gtest",
    ],
)

cc_library(
    name = "tail",
    srcs = ["tail.cc"],
    hdrs = ["tail.h"],
    deps = [
        "//base:mapping",
        "//base:private_fd",
        "//base:sys",
        "//smc/ring:ring_view",
        "//smc/state:layout",
    ],
)

cc_test(
    name = "tail_test",
    size = "small",
    srcs = ["tail_test.cc"],
    linkstatic = True,
    deps = [
        ":tail",
        "@gtest",
    ],
)

cc_test(
    name = "lease_test",
    size = "small",
    srcs = ["lease_test.cc"],
    linkstatic = True,
    deps = [
        ":lease",
        "//base:settings",
        "//linkgroup:test_groups",
        "//smc/ring:mapped_transport",
        "@gtest",
    ],
)
