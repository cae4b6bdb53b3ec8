"""What a suspension ends. Requests, sign-ins and streams are in test_gate_sign_in.py."""
from support import wait_until
from support.hosts import FakeHost
from support.players import GAME, new_lobby, ok

SEARCH = {"queue": "rush", "version": ""}


def start(gates, size=2):
    return gates.start(queues={"rush": {"fleet": "arena", "size": size}})


def suspend(gate, player):
    ok(gate.backend.put(f"/v1/players/{player.id}/suspension", {}))


def lift(gate, player):
    ok(gate.backend.delete(f"/v1/players/{player.id}/suspension"))


def status(player):
    return ok(player.get("/v1/searches/current"))["status"]


def test_a_suspended_player_is_not_matched(gates):
    gate = start(gates)
    ann, bob, cy = map(gate.player, ("ann", "bob", "cy"))
    ok(ann.post("/v1/searches", SEARCH))
    suspend(gate, ann)
    for player in bob, cy:
        ok(player.post("/v1/searches", SEARCH))
    host = FakeHost(gate, gates.host_token)
    host.report()
    assert sorted(host.receive()["body"]["players"]) == [bob.id, cy.id]
    lift(gate, ann)
    assert status(ann) == "cancelled"


def test_the_party_goes_on_without_them(gates):
    gate = start(gates, size=4)
    ann, bob = gate.player("ann"), gate.player("bob")
    path = new_lobby(ann, bob)
    ok(ann.post("/v1/searches", {**SEARCH, "version": "1", "lobby": path.rpartition("/")[2]}))
    stream = bob.stream()
    suspend(gate, ann)
    lobby = ok(bob.get(path))
    assert (lobby["owner"], lobby["players"], status(bob)) == (bob.id, 1, "cancelled")
    while stream.wait_for("lobby")["revision"] != lobby["revision"]:
        pass
    suspend(gate, ann)
    lift(gate, ann)
    ok(ann.post("/v1/lobbies", GAME), 201)


def test_a_match_that_is_refused_does_not_put_them_back(gates):
    gate = start(gates)
    ann, bob = gate.player("ann"), gate.player("bob")
    host = FakeHost(gate, gates.host_token)
    host.report()
    for player in ann, bob:
        ok(player.post("/v1/searches", SEARCH))
    request = host.receive()
    suspend(gate, ann)
    host.report(free_slots=0)
    host.refuse(request)
    wait_until(lambda: not ok(bob.get("/v1/searches/current"))["matched"], "the searches to be put back")
    lift(gate, ann)
    wait_until(lambda: status(ann) == "cancelled", "the search to end")
    assert status(bob) == "queued"
