"""From an allocation request until a sleeping game has the event."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_most, p99

FLOOR = "socket round trip"


def run(bench: Bench) -> Iterator[Figure]:
    with Paddock(bench, bench.servers) as paddock:
        samples = bench.probe("allocate", bench.size(5000, 100), "-", paddock.socket, paddock.stamps)
    times, floor = samples[str(paddock.stamps)], samples["floor"]
    yield Figure("Allocation reaches the game, median", median(times), "ns", FLOOR, median(floor), at_most(1.5),
                 panel="Allocation reaches the game")
    yield Figure("Allocation reaches the game, p99", p99(times), "ns", FLOOR, p99(floor), at_most(3))
