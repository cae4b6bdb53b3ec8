"""Automatic and fixed ports, and persistent worlds."""
import os
import signal
import socket

import pytest

from support import puppet


def test_automatic_ports_are_consecutive_and_from_the_range(supervisor):
    servers = supervisor.run({"arena": puppet(count=3, ports=["game", "query"])})
    ports = [port for server in servers for port in server["ports"].values()]
    assert len(set(ports)) == 6 and set(ports) <= set(supervisor.ports)
    assert all(server["ports"] == {"game": server["port"], "query": server["port"] + 1} for server in servers)


def test_a_fleet_may_have_no_ports(supervisor):
    [server] = supervisor.run({"worker": puppet("dump", ports=[])})
    assert server["ports"] == {}
    assert not [line for line in supervisor.log_lines(server, "env") if line.startswith("PADDOCK_PORT")]


def test_the_port_that_has_been_free_longest_is_reused(supervisor):
    first = supervisor.ports[0]
    [server] = supervisor.run({"arena": puppet()}, {"ports": f"{first}-{first + 2}"})
    ports = [server["port"]]
    for _ in range(3):
        supervisor.tell(server, "shutdown")
        server = supervisor.wait_replaced(server)
        ports.append(server["port"])
    assert len(set(ports[:3])) == 3 and ports[3] == ports[0]


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM], ids=["udp", "tcp"])
def test_a_port_that_something_else_holds_is_skipped_and_named(supervisor, kind):
    taken = supervisor.ports[0]
    with socket.socket(socket.AF_INET, kind) as holder:
        holder.bind(("127.0.0.1", taken))
        if kind == socket.SOCK_STREAM:
            holder.listen()
        [server] = supervisor.run({"arena": puppet()})
    assert server["port"] != taken
    assert f"port {taken}" in supervisor.output()


def test_fixed_ports_follow_the_index_and_outlast_a_replacement(supervisor):
    base = supervisor.spare_ports[0]
    servers = supervisor.run({"valley": puppet(count=2, ports={"game": base, "query": base + 1}, port_step=4)})
    assert {server["index"]: server["ports"] for server in servers} == {
        0: {"game": base, "query": base + 1}, 1: {"game": base + 4, "query": base + 5}}
    os.kill(servers[1]["pid"], signal.SIGKILL)
    assert supervisor.wait_replaced(servers[1])["ports"] == servers[1]["ports"]


def test_a_world_keeps_its_folder_and_is_never_allocated(supervisor):
    [server] = supervisor.run({"valley": puppet("if-exists $PADDOCK_DATA_DIR/save say loaded", persistent=True)})
    assert supervisor.api.post("/v1/allocations", {"fleet": "valley"}).status in (409, 429)
    save = supervisor.data_dir / "valley/0/save"
    save.write_text("a world")
    os.kill(server["pid"], signal.SIGKILL)
    supervisor.wait_log(supervisor.wait_replaced(server), "loaded")
    supervisor.stop()
    assert save.read_text() == "a world"


def test_a_world_is_stopped_before_its_successor_starts(supervisor):
    [server] = supervisor.run({"valley": puppet("on stop nothing", persistent=True)})
    supervisor.tell(server, "shutdown")
    supervisor.wait_log(server, "event stop")
    assert [entry["id"] for entry in supervisor.servers()] == [server["id"]]
    supervisor.console(server, "exit 0")
    supervisor.wait_replaced(server)
