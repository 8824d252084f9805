"""What small messages cost on verbs, as counts, since emulation's speeds mean nothing."""

import json

from tests.lab.hosts import AS_USER, KEY, SMCCTL, Host, case, check

PORT = 7609


@case()
def small_messages(a: Host, b: Host) -> None:
    """A small message takes one post, and few of them a send completion."""
    bench = [*AS_USER, "env", f"SMCSOCK_KEY_FILE={KEY}", SMCCTL, "bench"]
    a.serve([*bench, "--server", a.address], PORT)
    # A guest's reader may fall behind once, which sends the stream to TCP for half a second.
    options = "--only pingpong/smcsock,stream-64/smcsock --rounds 1 --seconds 20 --json".split()
    report = json.loads(b.start([*bench, "--client", a.address, *options]).finish())
    check(len(report["workloads"]) == 2, f"not two workloads: {report}")
    for workload in report["workloads"]:
        median = workload["rows"][0]["median"]
        posts = median.get("rdma_posts_per_message", 0)
        completions = median.get("rdma_completions_per_message", 0)
        counts = f"{workload['name']}: {posts:.3f} posts, {completions:.3f} completions a message"
        print(f"  {counts}")
        check(0 < posts <= 1.05 and completions <= 0.25, counts)
