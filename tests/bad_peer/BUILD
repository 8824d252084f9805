[py_test(
    name = name + "_test",
    srcs = [
        "bad_peer_test.py",
        "fuse.py",
        "peer.py",
        "victim.py",
        "wire.py",
    ],
    args = [suite],
    data = ["//preload:libsmcsock-preload.so"],
    main = "bad_peer_test.py",
    deps = ["//tests/support"],
) for name, suite in [
    ("acceptor", "VictimAccepts"),
    ("opener", "VictimOpens"),
]]
