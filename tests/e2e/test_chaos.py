"""Kills and upgrades the supervisor at random moments under load. $CHAOS_SEED repeats a run's choices."""
import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import os
import random
import signal
import threading
import time

import pytest

from support import PATIENCE, Api, alive, ledger, puppet
from support.processes import processes_using

KILLS = int(os.environ.get("CHAOS_KILLS", 30))
UPGRADES = KILLS // 3
CLIENTS = 3
HELD_PER_CLIENT = 4
FLEETS = {"steady": puppet(count=3, slots=3), "once": puppet(count=6, reuse=False)}  # each match of `once` is a launch
SERVERS = sum(fleet["count"] for fleet in FLEETS.values())


class Load:
    """Callers that do as the manual says: one that gets no answer asks again with the same key."""

    def __init__(self, supervisor):
        self.supervisor = supervisor
        self.answered = {}  # by key
        self.held = {}  # keys, by server and slot
        self.cut_off = []
        self.over = threading.Event()
        self.clients = []

    @contextlib.contextmanager
    def running(self, chance):
        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
            self.clients = [pool.submit(self.play, name, random.Random(chance.random())) for name in range(CLIENTS)]
            try:
                yield
            finally:
                self.over.set()
        self.check_clients()

    def check_clients(self):
        for client in self.clients:
            if client.done():
                client.result()

    def ask(self, api, method, path, body=None):
        """Returns the reply, and whether an earlier attempt may have had its effect."""
        deadline, is_repeat = time.monotonic() + PATIENCE, False
        while True:
            try:
                return api.call(method, path, body), is_repeat
            except (FileNotFoundError, ConnectionRefusedError):
                pass
            except (ConnectionError, http.client.HTTPException):
                self.cut_off.append(path)
                is_repeat = True
            assert time.monotonic() < deadline, "no supervisor answers"
            time.sleep(0.003)

    def allocate(self, api, request):
        reply, is_repeat = self.ask(api, "POST", "/v1/allocations", request)
        if reply.status == 429:
            return False
        assert reply.status == 201 or (reply.status == 200 and is_repeat), reply
        holder = self.held.setdefault((reply.body["server"], reply.body["slot"]), request["key"])
        assert holder == request["key"], f"given twice: {reply.body}"
        self.answered[request["key"]] = {**reply.body, **request}
        return True

    def release(self, api, request):
        allocation = self.answered[request["key"]]
        reply, _ = self.ask(api, "POST", "/v1/allocations", request)
        assert reply.status == 200 and identity(reply.body) == identity(allocation), f"lost: {allocation}"
        del self.held[allocation["server"], allocation["slot"]]
        reply, is_repeat = self.ask(api, "DELETE", f"/v1/allocations/{allocation['id']}")
        assert reply.status == 204 or (reply.status == 404 and is_repeat), reply

    def play(self, name, chance):
        mine = []
        with contextlib.closing(Api(self.supervisor.api.path)) as api:
            for number in itertools.takewhile(lambda _: not self.over.is_set(), itertools.count()):
                key = f"{name}-{number}"
                request = {"fleet": chance.choice(list(FLEETS)), "key": key, "context": key * chance.randint(1, 60)}
                if self.allocate(api, request):
                    mine.append(request)
                if len(mine) > chance.randrange(HELD_PER_CLIENT):
                    self.release(api, mine.pop(chance.randrange(len(mine))))


def identity(allocation):
    return [allocation[name] for name in ("id", "server", "slot", "port")]


def check_allocations(supervisor, load):
    listed = supervisor.api.get("/v1/allocations").body["allocations"]
    assert sorted(map(identity, listed)) == sorted(identity(load.answered[key]) for key in load.held.values())
    for allocation in listed:
        supervisor.wait_log(allocation["server"], f"event allocated {allocation['slot']} {allocation['id']}")


def wait_settled(supervisor, load):
    def is_settled():
        servers = supervisor.servers()
        return (len(servers) == SERVERS and all(server["state"] in ("ready", "allocated") for server in servers) and
                sum(len(server["allocations"]) for server in servers) == len(load.held) and servers)

    return supervisor.wait_until(is_settled, "the fleets to settle")


def check_games(supervisor, load, servers):
    """Each allocation reached one game once, and a game is gone only if it was told to go after its match."""
    running = {server["id"] for server in servers if alive(server["pid"])}
    heard = collections.Counter()
    games = [log.stem for log in supervisor.log_dir.glob("*/*.log") if log.stat().st_size]
    for game in games:
        for line in supervisor.log_lines(game, "event allocated"):
            slot, allocation, context = line.split()
            heard[game, int(slot), allocation, context] += 1
        if game not in running:
            events = [event.split()[0] for event in supervisor.log_lines(game, "event") if event != "drain"]
            assert game.startswith("once-") and events == ["allocated", "released", "stop"], f"{game} died: {events}"
    assert heard == collections.Counter((a["server"], a["slot"], a["id"], a["context"]) for a in load.answered.values())
    return len(games)


def check_leaks(supervisor, load, servers):
    pids = {supervisor.process.pid, *(server["pid"] for server in servers)}
    supervisor.wait_until(lambda: set(processes_using(supervisor.root)) == pids, "no process but the servers")
    supervisor.wait_until(lambda: len(supervisor.objects()) == SERVERS + 2, "only cells, a board and a ledger")
    assert sorted(os.listdir(supervisor.dir / "stdin")) == sorted(server["id"] for server in servers)
    assert supervisor.kill(signal.SIGUSR2) == 0
    assert collections.Counter(record.kind for record in ledger.read(supervisor.dir / "ledger")) == collections.Counter(
        {ledger.HOST: 1, ledger.KEY: 1, ledger.CONFIG: 1, ledger.FLEET: len(FLEETS), ledger.REVISION: len(FLEETS),
         ledger.SERVER: SERVERS, ledger.PROCESS: SERVERS, ledger.ALLOCATION: len(load.held)})


def check_everything(supervisor, load):
    check_allocations(supervisor, load)
    servers = wait_settled(supervisor, load)
    games = check_games(supervisor, load, servers)
    sequences = [event["sequence"] for event in supervisor.events() if "sequence" in event]
    assert sequences == list(range(sequences[0], sequences[-1] + 1))
    check_leaks(supervisor, load, servers)
    assert games > SERVERS and len(load.answered) > len(load.held), "there was no load"
    print(f"{len(load.answered)} allocations, {games} games, {len(load.cut_off)} requests cut off")


@pytest.fixture
def chance():
    seed = int(os.environ.get("CHAOS_SEED", random.SystemRandom().getrandbits(32)))
    print(f"CHAOS_SEED={seed}")
    return random.Random(seed)


def test_kills(supervisor, chance):
    supervisor.configure(FLEETS)
    load = Load(supervisor)
    start_up = 0.01
    with load.running(chance):
        for _ in range(KILLS):
            began, is_early = time.monotonic(), chance.random() < 0.4
            supervisor.start(wait=not is_early)
            if not is_early:
                start_up = time.monotonic() - began
            time.sleep(chance.random() * (start_up if is_early else 0.05))
            assert supervisor.kill() == -signal.SIGKILL, "it exited by itself"
            load.check_clients()
        print(f"{KILLS} kills, {KILLS - supervisor.output().count('; adopted ')} of them during start-up or adoption")
        supervisor.start()
    check_everything(supervisor, load)


def test_upgrades(supervisor, chance):
    supervisor.start(FLEETS)
    load = Load(supervisor)
    with load.running(chance):
        for _ in range(UPGRADES):
            time.sleep(chance.random() * 0.05)
            supervisor.cli("upgrade")
            load.check_clients()
    print(f"{UPGRADES} upgrades")
    check_everything(supervisor, load)
