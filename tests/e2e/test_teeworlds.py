"""A real game that knows nothing of Paddock."""
import os
import subprocess
import sys

import pytest

from support import PATIENCE, PRIVATE_NETWORK, UNPACKED, can_have_private_network, in_network_of

FILES = UNPACKED / "teeworlds-server"

# Asks for a connection token, and prints the token of ours that the answer repeats.
PROBE = f"""
import socket, sys
player = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
player.settimeout({PATIENCE})
player.sendto(bytes.fromhex("040000ffffffff05") + b"mine" + bytes(508), ("127.0.0.1", int(sys.argv[1])))
print(player.recv(64)[3:7].decode())
"""


def test_teeworlds_is_started_reached_and_replaced(supervisor):
    if not can_have_private_network():
        pytest.skip("this user may not make a network namespace")
    fleet = {
        "command": [f"{FILES}/usr/games/teeworlds-server", "bindaddr 127.0.0.1", "sv_port $PADDOCK_PORT",
                    "sv_register 0", "sv_map dm1"],
        "count": 2,
        "sdk": "none",
        "workdir": f"{FILES}/usr/share/games/teeworlds",
        "env": {"HOME": "$PADDOCK_DATA_DIR", "LD_LIBRARY_PATH": ":".join(map(str, FILES.glob("usr/lib/*-linux-*")))},
    }
    supervisor.run({"tee": fleet}, wrapper=PRIVATE_NETWORK)
    allocation = supervisor.allocate("tee")
    server = supervisor.server(allocation["server"])
    assert os.readlink(f"/proc/{server['pid']}/ns/net") != os.readlink("/proc/self/ns/net")
    supervisor.wait_until(lambda: "server name is" in supervisor.log(server), "Teeworlds to listen")

    probe = [*in_network_of(server["pid"]), sys.executable, "-c", PROBE, str(allocation["port"])]
    assert subprocess.check_output(probe, text=True) == "mine\n"

    supervisor.release(allocation)
    supervisor.wait_replaced(server)
    assert supervisor.fleet("tee")["failures"] == 0
