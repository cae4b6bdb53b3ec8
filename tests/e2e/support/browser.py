"""Headless Chromium, driven by the DevTools protocol over a pipe, so that it needs no port."""
import json
import os
import select
import shutil
import signal
import subprocess

from .processes import in_network_of
from .waiting import PATIENCE, wait_until

CHROMIUM = shutil.which("chromium")
OPTIONS = [
    "--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server",
    "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--hide-scrollbars",
]
# Chromium wants its pipe on descriptors 3 and 4, and has no sandbox for root, which a private network makes of anyone.
LAUNCH = '[ "$(id -u)" != 0 ] || set -- "$@" --no-sandbox; exec "$@" 3<&0 4>&1 </dev/null >&2'


class Browser:
    """One tab, in the private network of the process `pid`."""

    def __init__(self, pid, folder):
        with (folder / "chromium.log").open("wb") as log:
            self._process = subprocess.Popen(
                [*in_network_of(pid), "sh", "-c", LAUNCH, "sh", CHROMIUM, *OPTIONS, f"--user-data-dir={folder}/data"],
                env={"PATH": os.environ["PATH"], "HOME": str(folder)}, bufsize=0, start_new_session=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        self._unread = b""
        self._calls = 0
        self._session = {}
        self._notices = []

    def open(self, url):
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ["Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1280, height=720, deviceScaleFactor=1, mobile=False)
        self.call("Page.navigate", url=url)
        self.wait_for("location.protocol == 'http:' && document.readyState == 'complete'")

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 3 * PATIENCE)[0], "Chromium does not answer"
            more = self._process.stdout.read(1 << 16)
            assert more, "Chromium has exited"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **parameters):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            self._notices.append(message)
        assert "error" not in message, message
        return message["result"]

    def notices(self, method):
        return [notice["params"] for notice in self._notices if notice.get("method") == method]

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_for(self, expression):
        return wait_until(lambda: self.evaluate(expression), expression)

    def count(self, selector):
        return self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")

    def text(self, selector):
        """What a person can see there."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".filter(element => element.checkVisibility()).map(element => element.innerText).join()")

    def wait_text(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def close(self):
        """It exits when its pipe is closed."""
        self._process.stdin.close()
        try:
            self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process.stdout.close()
