"""The supervisor's use of a core while its games only beat."""
import time
from collections.abc import Iterator

from harness import Bench, Figure, Paddock, at_most
from harness.processes import cpu_ns


def run(bench: Bench) -> Iterator[Figure]:
    paddock = Paddock(bench, bench.servers)
    paddock.arena["env"]["BENCH_FRAME_MS"] = "200"  # so that every sample finds a new beat, as with real games
    with paddock:
        time.sleep(bench.size(10, 0.3))  # new logs are looked at more often
        began_ns, used_ns = time.monotonic_ns(), cpu_ns(paddock.pid)
        time.sleep(bench.size(33, 1))  # one round of all the logs
        share = (cpu_ns(paddock.pid) - used_ns) / (time.monotonic_ns() - began_ns)
    yield Figure(f"Share of a core when idle, {bench.servers:,} servers beating", 100 * share, "%",
                 target=at_most(0.1, absolute=True))
