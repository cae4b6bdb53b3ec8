"""What freeze_gate.py and test_frozen_gate.py share: the gate's settings, and a host whose matches can be saved."""
import contextlib
import threading
import urllib.parse

import websocket

from .hosts import FakeHost

JWT_SECRET = "a shared secret that only these tests know"
JWT_CLAIMS = {"iss": "https://id.example", "aud": "paddock", "sub": "user 7"}
DEVICE_SECRET = "the secret of one device"


def settings(gates):
    key_file = gates.root / "jwt.key"
    key_file.write_text(JWT_SECRET)
    jwt = {"algorithm": "HS256", "key_files": [str(key_file)], "issuer": JWT_CLAIMS["iss"],
           "audience": JWT_CLAIMS["aud"]}
    rush = {"fleet": "arena", "size": 2, "expire_after": "1h", "max_latency_ms": 80}
    return {"sign_in": {"anonymous": True, "development": True, "jwt": jwt}, "fleets": {"arena": {"version": "1"}},
            "queues": {"rush": rush, "ranked": {**rush, "rule": {"attribute": "skill", "within": 100}}},
            "lobby_timeout": "1h"}


class ScriptedHost(FakeHost):
    """Answers in a thread of its own, from `matches`. While `fails`, a gate cannot tell what came of its requests."""

    def __init__(self, gate, token, name, free_slots, matches=None):
        super().__init__(gate, token, name)
        self.matches, self.requests, self.fails = matches or {}, [], False
        version = {"version": "1", "slots": 1, "seats": 4, "free_slots": free_slots}
        row = {"id": "open", "fleet": "arena", "version": "1", "seats": 4, "players": 0, "open_seats": 4,
               "public": True}
        assert self.report(host={"name": name, "region": "eu"}, fleets=[{"name": "arena", "versions": [version]}],
                           matches=[row] if "open" in self.matches else []) == {"type": "ack"}
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError, websocket.WebSocketException):
            while isinstance(request := self.receive(), dict):
                self.requests.append((request["method"], request["path"], request.get("body")))
                self.answer(request, *self._carry_out(*self.requests[-1]))

    def _carry_out(self, method, path, body):
        url = urllib.parse.urlsplit(path)
        name = url.path.removeprefix("/v1/allocations").strip("/").partition("/")[0]
        key = body.get("key") if body else url.query.removeprefix("key=")
        keyed = [match for match in self.matches.values() if match["key"] == key]
        if method == "DELETE":
            return 204, None
        if method == "GET":
            return 200, self.matches[name] if name else {"allocations": keyed}
        if self.fails:
            return 500, None
        return (200, keyed[0]) if keyed else (201, self.hold(name, body))

    def hold(self, name, body):
        """Seats the body's players in that match, or in a new one."""
        name = name or f"{self.name}-{len(self.matches)}"
        match = self.matches.setdefault(name, self.match(name, body.get("key")))
        for entry in body.get("players", []):
            player = entry if isinstance(entry, str) else entry["player"]
            match["seats"].append({"player": player, "state": "held", "ticket": f"{name}.{player}"})
        return match

    @staticmethod
    def match(name, key):
        return {"id": name, "key": key, "server": "arena-1", "address": "127.0.0.1", "port": 7000,
                "ports": {"game": 7000}, "seats": []}

    def asked(self, player):
        """The bodies of the requests for a seat for this player."""
        return [body for method, _, body in self.requests if method == "POST" and player in str(body.get("players"))]
