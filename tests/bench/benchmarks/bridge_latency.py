"""From an allocation request until a game that watches through its bridge has read it."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_most, p99

FLOOR = "loopback TCP round trip"


def run(bench: Bench) -> Iterator[Figure]:
    with Paddock(bench, bench.size(100, 5), sdk="agones", command=[str(bench.program("agones"))]) as paddock:
        samples = bench.probe("allocate", bench.size(5000, 100), "-", paddock.socket, paddock.stamps,
                              env={"BENCH_TCP_FLOOR": "1"})
    times, floor = samples[str(paddock.stamps)], samples["floor"]
    yield Figure("Allocation reaches an Agones watcher, median", median(times), "ns", FLOOR, median(floor), at_most(5))
    yield Figure("Allocation reaches an Agones watcher, p99", p99(times), "ns", FLOOR, p99(floor))
