import collections
import pathlib
import random
import socket

FIRST, LAST = 10000, 32767  # between Paddock's default range and the kernel's ephemeral one
BLOCK = 256
MIDDLE = slice(128, 224)  # for servers that set SO_REUSEADDR, whose closed connections then bother no later test


def _lingering_by_block():
    """A port that an earlier test listened on stays in TIME_WAIT for a minute, and cannot be bound plainly."""
    counts = collections.Counter()
    for table in pathlib.Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            port = int(line.split()[1].rpartition(":")[2], 16)
            offset = (port - FIRST) % BLOCK
            if not MIDDLE.start <= offset < MIDDLE.stop:
                counts[port - offset] += 1
    return counts


class PortBlock:
    """Consecutive ports that no other test on this machine has, in this run or another.

    The claim is an abstract socket's name, which is shared by all users and goes away with its process.
    """

    def __init__(self):
        starts = range(FIRST, LAST - BLOCK, BLOCK)
        self._claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        for start in sorted(random.SystemRandom().sample(starts, len(starts)), key=_lingering_by_block().__getitem__):
            try:
                self._claim.bind(f"\0paddock-test-ports-{start}")
            except OSError:
                continue
            self.ports = range(start, start + BLOCK)
            return
        raise RuntimeError("every block of test ports is taken")

    def close(self):
        self._claim.close()
