"""Fleets of plain_game.py, and the processes of their bridges."""
import contextlib
import sys
from pathlib import Path

from .paths import REPOSITORY
from .processes import alive, processes_using

PLAIN_GAME = [sys.executable, "-S", str(REPOSITORY / "tests/e2e/plain_game.py")]


def plain(*statements, **settings):
    return {"command": [*PLAIN_GAME, *statements], "count": 1, "sdk": "none", **settings}


def find_titled(supervisor, title):
    """The pid of the live process with this title, or None."""
    for pid in processes_using(supervisor.root):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0") == title and alive(pid):
                return pid
    return None


def keeper_of(supervisor, server):
    return supervisor.wait_until(lambda: find_titled(supervisor, f"paddock-keeper {server['id']}"), "a keeper")


def worker_of(supervisor, server):
    return supervisor.wait_until(lambda: find_titled(supervisor, f"paddock-bridge {server['id']}"), "a worker")


def exit_of(supervisor, server):
    supervisor.wait_state(server, "exited")
    return supervisor.events(server=server["id"])[-1]["message"]
