"""Start, memory and allocation with ten times the servers. The fleets have no ports: the range would not hold them."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Floor, Paddock, at_most


def run(bench: Bench) -> Iterator[Figure]:
    few, usual, many = bench.servers // 10, bench.servers, bench.servers * 10
    bench.require_room(many + few)
    times: dict[int, list[float]] = {usual: [], many: []}
    memory: dict[int, list[float]] = {usual: [], many: []}
    floor: dict[int, list[float]] = {usual: [], many: []}
    for _ in range(bench.size(3, 1)):
        for count in (usual, many):
            with Paddock(bench, count, ports=[]) as paddock:
                times[count].append(paddock.start_ns)
                memory[count].append(paddock.pss_bytes())
            bench.settle()
            with Floor(bench, count) as loop:
                floor[count].append(loop.start_ns)
            bench.settle()
    yield Figure(f"Start of {many:,} servers", median(times[many]), "ns", f"start of {usual:,}", median(times[usual]),
                 at_most(12))
    yield Figure(f"Start of {many:,} by the {Floor.name}", median(floor[many]), "ns", f"its start of {usual:,}",
                 median(floor[usual]))
    yield Figure(f"Memory (PSS) for each server beyond {usual:,}",
                 (median(memory[many]) - median(memory[usual])) / (many - usual), "B",
                 target=at_most(8 * 2**10, absolute=True))

    with Paddock(bench, few, ports=[]) as small, Paddock(bench, many, ports=[]) as large:
        samples = bench.probe("allocate", bench.size(3000, 100), "-", small.socket, small.stamps, large.socket,
                              large.stamps)
    yield Figure(f"Allocation with {many:,} servers, median", median(samples[str(large.stamps)]), "ns", f"with {few:,}",
                 median(samples[str(small.stamps)]), at_most(1.2))
