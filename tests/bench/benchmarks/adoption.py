"""Taking over running servers after kill -9 of the supervisor."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Floor, Paddock, at_most


def run(bench: Bench) -> Iterator[Figure]:
    floors, times, memory = [], [], []
    with Paddock(bench, bench.servers) as paddock:
        for _ in range(bench.size(5, 2)):
            with Floor(bench, bench.servers) as floor:
                floors.append(floor.start_ns)
            bench.settle()
            times.append(paddock.crash_and_adopt())
            bench.settle()
            memory.append(paddock.pss_bytes())
        shared = paddock.shared_bytes()
    yield Figure(f"Adoption of {bench.servers:,} servers", median(times), "ns", Floor.name, median(floors),
                 at_most(0.25))
    yield Figure("Memory (PSS) after adoption", median(memory), "B", target=at_most(14 * 2**20, absolute=True))
    yield Figure(f"Room reserved in /dev/shm for {bench.servers:,} servers", shared, "B")
