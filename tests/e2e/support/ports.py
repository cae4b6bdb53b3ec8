import random
import socket

FIRST, LAST = 10000, 32767  # between Paddock's default range and the kernel's ephemeral one
BLOCK = 256


class PortBlock:
    """Consecutive ports that no other test on this machine has, in this run or another.

    The claim is an abstract socket's name, which is shared by all users and goes away with its process.
    """

    def __init__(self):
        starts = range(FIRST, LAST - BLOCK, BLOCK)
        self._claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        for start in random.SystemRandom().sample(starts, len(starts)):
            try:
                self._claim.bind(f"\0paddock-test-ports-{start}")
            except OSError:
                continue
            self.ports = range(start, start + BLOCK)
            return
        raise RuntimeError("every block of test ports is taken")

    def close(self):
        self._claim.close()
