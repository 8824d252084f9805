"""The library adapts to the libc that it finds. `tools/dev glibc` runs these on other versions."""

import os

from harness import SLOWDOWN, case, helper_path, run_alone, skip


def run(scenario, **options):
    if SLOWDOWN > 1:
        skip("a library built with a sanitizer does not wrap the loader, and links the unwinder")
    run_alone("libc_versions", scenario, **options)


@case
def lookups_tell_the_truth():
    """dlsym finds a wrapped function only if libc has it."""
    run("lookups_tell_the_truth")


@case
def weak_calls():
    """A weak reference to a function that libc lacks is null, or gives ENOSYS."""
    run("weak_calls")


@case
def spawn_by_pidfd():
    """A child of pidfd_spawn or pidfd_spawnp reads and writes the connection that it inherits."""
    chain = f"{os.environ.get('LD_PRELOAD', '')} {helper_path('library_pidfd_spawn')}"
    run("spawn_by_pidfd", env=os.environ | {"LD_PRELOAD": chain})


@case
def late_unwinder():
    """A process starts without libgcc_s, and a thread in read can still be cancelled."""
    run("late_unwinder")
