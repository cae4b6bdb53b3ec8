"""Players that a gate places in a second, with SQLite and one real host."""
import contextlib
import http.client
import json
import secrets
import socket
import subprocess
from collections.abc import Iterator
from statistics import median

from harness import Bench, Figure, Paddock, at_least
from harness.processes import wait_until

SLOTS, SEATS = 64, 16


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def free_slots(port: int, token: str) -> int:
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as gate:
        gate.request("GET", "/v1/capacity", headers={"Authorization": f"Bearer {token}"})
        return sum(fleet["free_slots"] for fleet in json.load(gate.getresponse())["fleets"])
    return 0


def run(bench: Bench) -> Iterator[Figure]:
    folder, port, token = bench.new_folder(), free_port(), secrets.token_hex()
    (folder / "backend.token").write_text(token)
    (folder / "hosts.token").write_text(secrets.token_hex())
    hosts = {"token_file": str(folder / "hosts.token")}
    (folder / "gate.yaml").write_text(json.dumps({
        "listen": f"127.0.0.1:{port}", "state_dir": "state", "hosts": [hosts], "sign_in": {"anonymous": True},
        "backends": [{"token_file": "backend.token"}], "fleets": {"arena": {}}, "hold": "10m",
        "limits": {"address": {"per_minute": 0}, "sign_in": {"per_minute": 0}}}))
    paddock = Paddock(bench, bench.size(14, 1), slots=SLOTS, seats=SEATS)
    paddock.config["upstream"] = [{"url": f"ws://127.0.0.1:{port}/v1/hosts", **hosts}]
    with (folder / "gate.log").open("w") as log:
        gate = subprocess.Popen([bench.build / "paddock-gate", "-c", folder / "gate.yaml"], stdout=log, stderr=log)
    with paddock:
        wait_until(lambda: free_slots(port, token) == paddock.count * SLOTS, "the host to join the gate", 30)
        samples = bench.probe("play", port, bench.size(7, 2), bench.size(2000, 100))
    gate.terminate()
    gate.wait()
    yield Figure("Players placed by the gate", median(samples["play"]), "/s", "its /healthz",
                 median(samples["healthz"]), at_least(0.15))
