"""A UDP game in Python. Clients send `join TICKET` and `leave`, and the match ends when the last one has left.

Any other datagram keeps a player's connection alive. One who falls silent is away, and may join with the token.
"""
from __future__ import annotations

import contextlib
import socket
import time

from paddock import Admission, EventType, Refused, Server

FRAME_SECONDS = 0.05
SILENCE_SECONDS = 10
Address = tuple[str, int]


class Game:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.players = server.counter("players")
        self.connections: dict[Address, Admission] = {}
        self.heard: dict[Address, float] = {}
        self.away: set[int] = set()  # seats
        self.match = b""

    def poll(self) -> bool:
        """False when it is time to exit."""
        while event := self.server.poll():
            if event.type == EventType.ALLOCATED:
                self.match = event.allocation
                self.server.label_set("map", event.context.decode(errors="replace")[:64])
            elif event.type == EventType.RELEASED:
                self.end()
            elif event.type == EventType.WINDOW_CLOSED:
                self.away.discard(event.seat)
                self.end_if_empty()
            elif event.type == EventType.STOP:
                return False
        return True

    def answer(self, datagram: bytes, sender: Address) -> bytes | None:
        command, _, ticket = datagram.strip().partition(b" ")
        if command == b"join" and sender not in self.connections:
            try:
                self.connections[sender] = self.server.admit(ticket)
            except Refused as refusal:
                return f"refused {refusal}".encode()
            self.away.discard(self.connections[sender].seat)
        if sender not in self.connections:
            return None
        self.heard[sender] = time.monotonic()
        if command == b"leave":
            self.server.leave(self.disconnect(sender))
            self.end_if_empty()
            return b"bye"
        player = self.connections[sender]
        return b"welcome %s %s" % (player.reconnect_token, player.player)

    def tick(self) -> None:
        for sender, heard in list(self.heard.items()):
            if time.monotonic() - heard > SILENCE_SECONDS:
                player = self.disconnect(sender)
                if self.server.drop(player):
                    self.away.add(player.seat)
        self.server.counter_set(self.players, len(self.connections))

    def disconnect(self, sender: Address) -> Admission:
        del self.heard[sender]
        return self.connections.pop(sender)

    def end_if_empty(self) -> None:
        if not self.connections and not self.away:
            self.end()

    def end(self) -> None:
        self.connections, self.heard, self.away = {}, {}, set()
        self.server.label_set("map", None)
        self.server.end(self.match)


def main() -> None:
    with Server() as server, socket.socket(type=socket.SOCK_DGRAM) as network:
        game = Game(server)
        network.bind(("", server.port() or 7777))
        network.settimeout(FRAME_SECONDS)
        server.expect()
        server.ready()
        while game.poll():
            game.tick()
            try:
                datagram, sender = network.recvfrom(512)
            except TimeoutError:
                continue
            if not game.poll():  # a player may come within the frame of the allocation
                break
            if reply := game.answer(datagram, sender):
                with contextlib.suppress(OSError):  # the sender may be unreachable
                    network.sendto(reply, sender)


if __name__ == "__main__":
    main()
