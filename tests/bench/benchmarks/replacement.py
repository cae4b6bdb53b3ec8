"""From kill -9 of a game until its replacement runs."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Floor, Paddock, at_most


def run(bench: Bench) -> Iterator[Figure]:
    with Floor(bench, bench.servers) as floor, Paddock(bench, bench.servers) as paddock:
        samples = bench.probe("replace", bench.size(200, 10), floor.stamps, paddock.stamps)
    yield Figure("Replacement after kill -9, median", median(samples[str(paddock.stamps)]), "ns", "wait-and-spawn loop",
                 median(samples[str(floor.stamps)]), at_most(1.3), panel="Replacement after kill -9")
