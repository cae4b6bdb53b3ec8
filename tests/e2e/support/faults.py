"""A match that must outlast a fault, and small file systems to fill."""
import contextlib
import errno
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

from .processes import alive
from .supervisor import puppet

AS_USER = os.geteuid() != 0
PRIVATE_MOUNTS = ["unshare", "--mount", *["--map-root-user"] * AS_USER]


class Scene:
    """A fleet of two, of which one server has a match with a player in it."""

    def __init__(self, supervisor, host=None, settings=None, **options):
        self.supervisor, self.host = supervisor, host
        self.options = {**options, "env": {"WATCHDOG_USEC": "200000", **options.get("env", {})}}
        self.fleets = {"arena": puppet(**{"count": 2, "seats": 4, **(settings or {})})}
        supervisor.run(self.fleets, host, **self.options)
        self.match = supervisor.allocate("arena", key="live", players=["ann"])
        self.game = supervisor.server(self.match["server"])
        supervisor.wait_log(self.game, "event allocated")
        assert supervisor.tell(self.game, f"admit {self.match['seats'][0]['ticket']}") == 0

    def kill_idle_server(self):
        [idle] = self.supervisor.wait_ready("arena", 1)
        os.kill(idle["pid"], signal.SIGKILL)
        return idle

    def wait_problem(self, *words):
        """They must be in the status, and in the log."""
        def shown():
            text = self.supervisor.cli("status").stdout
            return all(word in text for word in words)

        self.supervisor.wait_until(shown, f"{words} in the status")
        self.wait_output(*words)

    def wait_output(self, *words):
        self.supervisor.wait_until(
            lambda: any(all(word in line for word in words) for line in self.supervisor.output().splitlines()),
            f"{words} in the log")

    def check_match(self):
        reply = self.supervisor.api.get(f"/v1/allocations/{self.match['id']}")
        assert reply.status == 200 and alive(self.game["pid"]), reply
        assert [(seat["player"], seat["state"]) for seat in reply.body["seats"]] == [("ann", "taken")]

    def check_serving(self):
        fed = len(self.supervisor.notify.values("WATCHDOG"))
        self.supervisor.wait_until(lambda: len(self.supervisor.notify.values("WATCHDOG")) > fed, "the watchdog")
        assert self.supervisor.api.get("/healthz").status == 200
        self.check_match()

    def restart(self):
        self.supervisor.kill()
        self.supervisor.start(**self.options)
        self.check_serving()

    def check_upgrade_is_refused(self, cause):
        reply = self.supervisor.api.post("/v1/upgrade", {})
        assert reply.status == 409 and cause in reply.body["error"]["message"], reply

    def check_healed(self):
        """With no command from the admin."""
        [server] = self.supervisor.wait_ready("arena", 1)
        allocation = self.supervisor.allocate("arena")
        self.supervisor.wait_log(server, f"event allocated 0 {allocation['id']}")
        self.check_serving()
        assert self.supervisor.tell(self.game, "nothing") == 0
        assert len(self.supervisor.log_lines(self.game, "event")) == 1, "the match's game was told something"


def can_have_private_mounts():
    mount = ["mount", "-n", "-t", "tmpfs", "none", "/dev/shm"]
    return subprocess.run([*PRIVATE_MOUNTS, *mount], capture_output=True).returncode == 0


@contextlib.contextmanager
def small_tmpfs(supervisor, folder, options):
    """Mounts it where only this supervisor and its commands see it. Yields the path by which the test does."""
    script = 'mount -n -t tmpfs -o "$1" none "$0" && echo && exec cat'
    with subprocess.Popen([*PRIVATE_MOUNTS, "sh", "-c", script, folder, options], cwd="/", stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "cannot mount"
        supervisor.wrapper = ["nsenter", f"--target={holder.pid}", "--mount", f"--wd={supervisor.root}",
                              *["--user", "--preserve-credentials"] * AS_USER]
        yield Path(f"/proc/{holder.pid}/root{folder}")
        supervisor.stop()


@contextlib.contextmanager
def until_no_space():
    try:
        yield
    except OSError as error:
        assert error.errno == errno.ENOSPC


@contextlib.contextmanager
def filled(folder, inodes=False, but_for_bytes=0):
    filler = folder / "filler"
    filler.mkdir()
    with until_no_space(), (filler / "bytes").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    os.truncate(filler / "bytes", (filler / "bytes").stat().st_size - but_for_bytes)
    with until_no_space():
        for number in itertools.count() if inodes else ():
            (filler / str(number)).touch()
    yield
    shutil.rmtree(filler)
