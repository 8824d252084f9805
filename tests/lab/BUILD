# The lab itself runs outside Bazel: see README.md.

cc_binary(
    name = "stream",
    testonly = True,
    srcs = ["stream.cc"],
    visibility = ["//tests/standin:__pkg__"],
)

filegroup(
    name = "shared",
    srcs = [
        "guests.py",
        "hosts.py",
        "image.py",
        "scenario_names.py",
        "two_hosts.py",
    ],
    visibility = ["//tests/standin:__pkg__"],
)
