"""What a benchmark uses."""
from .bench import Bench, Skipped
from .figures import Figure, at_least, at_most, below, p99
from .paddock import Paddock
from .runners import PEERS, Floor, Runit, Runner

__all__ = ["PEERS", "Bench", "Figure", "Floor", "Paddock", "Runit", "Runner", "Skipped", "at_least", "at_most", "below",
           "p99"]
