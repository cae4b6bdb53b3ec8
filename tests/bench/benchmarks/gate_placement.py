"""The gate's choice of a host, among simulated ones."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, at_most


def run(bench: Bench) -> Iterator[Figure]:
    samples = bench.probe("placement", 1000, bench.size(50, 3))
    yield Figure("Placement among 1,000 hosts", median(samples["many"]), "ns", "among 100", median(samples["few"]),
                 at_most(15))
