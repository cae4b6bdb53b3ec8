"""What it costs a game to check a ticket and seat its player."""
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_most


def run(bench: Bench) -> Iterator[Figure]:
    samples = Paddock.host_probe(bench, "admit", bench.size(2000, 50), seats=64)
    yield Figure("Admit a player to a 64-seat match", median(samples["admit"]), "ns", "atomic add",
                 median(samples["floor"]), at_most(100))
