"""What a bridge adds to each server: its keeper and its worker, which are the game's descendants."""
from collections.abc import Iterator

from harness import Bench, Figure, Paddock, at_most, processes


def run(bench: Bench) -> Iterator[Figure]:
    count = bench.size(100, 20)
    with Paddock(bench, count, sdk="agones", command=[str(bench.program("agones"))]) as paddock:
        bench.probe("allocate", 10 * count, "-", paddock.socket, paddock.stamps)
        bridges = [pid for game in paddock.game_pids() for pid in processes.tree(game)[1:]]
        if len(bridges) != 2 * count:
            raise RuntimeError(f"{count} servers have {len(bridges)} processes in their bridges")
        total = sum(map(processes.pss_bytes, bridges))
    yield Figure(f"Memory (PSS) of an Agones bridge, with {count} running", total / count, "B",
                 target=at_most(2**20, absolute=True))
