"""Last, since the other tests need the package."""
import os
from pathlib import Path

from .service import ARENA, CONFIG, HERE, SOCKET, Match, configure, leftovers, ready, run, show, systemctl


def test_purging_the_package_stops_the_games_and_keeps_their_data(arena):
    save = Path("/var/lib/paddock/save")
    save.touch()
    run("dpkg", "--purge", "paddock")
    assert leftovers() == []
    assert not CONFIG.exists() and not SOCKET.exists()
    assert save.exists()


def test_make_install_gives_the_same_service():
    run("dpkg", "--purge", "paddock")
    run("cp", "-R", f"{HERE}/installed/.", "/")
    run("systemd-sysusers")
    systemctl("enable", "--now")
    assert os.readlink(f"/proc/{show('MainPID')}/exe") == "/usr/local/bin/paddock"
    configure(arena=ARENA)
    systemctl("reload")
    ready("arena", 2)
    match = Match()
    systemctl("restart")
    match.assert_carries_on()
