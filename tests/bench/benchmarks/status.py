"""Listing every server."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, Runit, at_most


def run(bench: Bench) -> Iterator[Figure]:
    with Paddock(bench, bench.servers) as paddock, Runit(bench, bench.servers) as runit:
        samples = bench.probe("commands", bench.size(50, 5), *paddock.command("status"), "--",
                              runit.program("sv"), "status", *runit.services)
    yield Figure(f"paddock status with {bench.servers:,} servers", median(samples["first"]), "ns", "runit's sv status",
                 median(samples["second"]), at_most(0.5))
