"""Allocation from one fleet while the same supervisor starts another."""
import time
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_most, p99


def run(bench: Bench) -> Iterator[Figure]:
    paddock = Paddock(bench, bench.servers)
    stamps = paddock.folder / "crowd"
    crowd = paddock.config["fleets"]["crowd"] = {**paddock.arena, "count": 0, "env": {"BENCH_STAMPS": str(stamps)}}

    def allocate(samples: int, until: object) -> list[float]:
        return bench.probe("allocate", samples, until, paddock.socket, paddock.stamps)[str(paddock.stamps)]

    def resize_crowd(count: int) -> None:
        crowd["count"] = count
        paddock.reload()

    quiet: list[float] = []
    busy: list[float] = []
    starts: list[float] = []
    with paddock:
        for done in range(bench.size(5, 2)):
            quiet += allocate(bench.size(1000, 50), "-")
            began_ns = time.monotonic_ns()
            resize_crowd(bench.servers)
            busy += allocate((done + 1) * bench.servers, stamps)
            starts.append(time.monotonic_ns() - began_ns)
            resize_crowd(0)
            paddock.wait_ready(bench.servers)
            bench.settle()
    yield Figure(f"Allocation while {bench.servers:,} servers start, p99", p99(busy), "ns", "when quiet", p99(quiet),
                 at_most(10))
    yield Figure(f"Start of {bench.servers:,} servers while allocating", median(starts), "ns", "with no caller",
                 paddock.start_ns)
