"""From a supervisor's launch until all its games are ready, and the memory that it then takes."""
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from harness import PEERS, Bench, Figure, Floor, Paddock, at_most, below

MOST_MEMORY = at_most(14 * 2**20, absolute=True)


def run(bench: Bench) -> Iterator[Figure]:
    bench.require_room(3 * bench.servers)  # supervisord takes three descriptors for each game
    times, memory = defaultdict(list), defaultdict(list)
    for turn in range(bench.size(7, 1)):
        # The peers take far longer, so they join only every third round.
        for kind in (Floor, Paddock, *(() if turn % 3 else PEERS)):
            with kind(bench, bench.servers) as runner:
                times[kind].append(runner.start_ns)
                memory[kind].append(runner.pss_bytes())
            bench.settle()

    name = f"Start of {bench.servers:,} servers"
    for kind in (Floor, *PEERS):
        yield Figure(name, median(times[Paddock]), "ns", kind.name, median(times[kind]),
                     at_most(1.5) if kind is Floor else below(1), panel=name)
    name = f"Memory (PSS) with {bench.servers:,} servers"
    for kind in PEERS:
        yield Figure(name, median(memory[Paddock]), "B", kind.name, median(memory[kind]), MOST_MEMORY, panel=name)
