"""From an allocation request until a game that waits on its bridge has read it."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_most, p99

FLOOR = "loopback TCP round trip"


def measure(bench: Bench, sdk: str, listener: str, count: int) -> Iterator[Figure]:
    with Paddock(bench, bench.size(100, 5), sdk=sdk, command=[str(bench.program(sdk))]) as paddock:
        samples = bench.probe("allocate", count, "-", paddock.socket, paddock.stamps, env={"BENCH_TCP_FLOOR": "1"})
    times, floor = samples[str(paddock.stamps)], samples["floor"]
    yield Figure(f"Allocation reaches {listener}, median", median(times), "ns", FLOOR, median(floor), at_most(5))
    yield Figure(f"Allocation reaches {listener}, p99", p99(times), "ns", FLOOR, p99(floor))


def run(bench: Bench) -> Iterator[Figure]:
    yield from measure(bench, "agones", "an Agones watcher", bench.size(5000, 100))
    yield from measure(bench, "gsdk", "a held GSDK heartbeat", bench.size(1000, 50))  # each takes a new process
