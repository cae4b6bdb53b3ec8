"""However a stop goes, it leaves nothing behind."""
import os
import signal
from pathlib import Path

from .service import CGROUP, SOCKET, attempt, call, leftovers, log, process_status, run, show, systemctl, wait
from .waiting import holds_for


def begin_stop(match):
    match.tell("fork setsid")
    wait(lambda: "child" in log(match.server), "a child that ignores SIGTERM")
    systemctl("stop", "--no-block")


def assert_all_gone(match):
    wait(lambda: show("ActiveState") in ("inactive", "failed"), "the service to end")
    assert leftovers() == []
    assert not CGROUP.exists()
    assert "event stop" in Path(f"/var/log/paddock/arena/{match.server['id']}.log").read_text()
    wait(lambda: not SOCKET.exists(), "the socket to close")
    assert attempt("paddock", "allocate", "arena").returncode == 3


def test_stop_drains_for_longer_than_systemd_would_wait(match, override):
    override("TimeoutStopSec=3")
    begin_stop(match)
    wait(lambda: "event drain" in log(match.server), "the game to be told")
    assert call("POST", "/v1/allocations", {"fleet": "arena"}).status >= 400
    holds_for(4, lambda: process_status(match.server["pid"]) and process_status(match.host["pid"]), "the match")
    match.tell("end")
    assert_all_gone(match)
    assert show("Result") == "success"


def test_a_crash_during_a_stop(match):
    begin_stop(match)
    wait(lambda: "event drain" in log(match.server), "the game to be told")
    os.kill(match.host["pid"], signal.SIGKILL)
    assert_all_gone(match)


def test_a_stop_of_a_hung_supervisor(match, override):
    override("TimeoutStopSec=8")
    (CGROUP / "supervisor/cgroup.freeze").write_text("1")
    systemctl("stop", "--no-block")
    assert_all_gone(match)
    assert show("Result") == "timeout"


def test_a_host_stopped_by_command_stays_down(match):
    run("paddock", "stop", "--host", "--now", "--wait")
    assert_all_gone(match)
    assert show("Result") == "success"
