"""Requests a second, half allocating and half releasing."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_least


def run(bench: Bench) -> Iterator[Figure]:
    with Paddock(bench, bench.servers) as paddock:
        samples = bench.probe("rate", paddock.socket, bench.size(9, 2), bench.size(300, 50))
    yield Figure("Allocate and release requests", median(samples["allocation"]), "/s", "/healthz",
                 median(samples["healthz"]), at_least(0.5))
