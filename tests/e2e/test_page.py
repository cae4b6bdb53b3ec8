"""The status page, in headless Chromium."""
import contextlib
import signal

import pytest

from support import PRIVATE_NETWORK, can_have_private_network, puppet, wait_until
from support.browser import CHROMIUM, Browser
from support.watching import prepare_listener

MARKUP = "<img src=x onerror=document.title=1><i>"


@pytest.fixture
def listener(supervisor):
    return prepare_listener(supervisor)


@pytest.fixture
def visit(supervisor, listener, tmp_path):
    """Starts a host, and opens its page. Afterwards the page must have raised nothing and asked no other origin."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    if not can_have_private_network():
        pytest.skip("this user may not make a network namespace")
    origin = f"http://127.0.0.1:{listener.port}/"
    browsers = []

    def start(fleets, host=None):
        supervisor.start(fleets, host, wrapper=PRIVATE_NETWORK, api=listener.section)
        browsers.append(stack.enter_context(contextlib.closing(Browser(supervisor.process.pid, tmp_path))))
        browsers[0].open(origin)
        return browsers[0]

    with contextlib.ExitStack() as stack:
        yield start
        for browser in browsers:
            assert browser.notices("Runtime.exceptionThrown") == []
            assert [log for log in browser.notices("Log.entryAdded") if log["entry"]["source"] == "security"] == []
            for url in [notice["request"]["url"] for notice in browser.notices("Network.requestWillBeSent")]:
                assert url.startswith((origin, "data:")) and listener.read_token not in url


def sign_in(browser, token):
    browser.wait_for("document.activeElement.id == 'token' && document.activeElement.checkVisibility()")
    browser.call("Input.insertText", text=token)
    browser.click("#sign-in button")


def test_the_page_holds_no_data_and_has_a_strict_policy(supervisor):
    supervisor.run({"secret-fleet": puppet()}, {"name": "secret-host"})
    reply = supervisor.api.get("/")
    assert reply.status == 200 and reply.body.endswith("</html>\n") and "secret" not in reply.body
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_signing_in_and_following_a_host_through_an_upgrade(supervisor, listener, visit):
    browser = visit({"arena": puppet("set players 2", count=3, counters={"players": 8})}, {"name": "fra-12"})
    sign_in(browser, "not-the-token")
    browser.wait_text("#refusal", "does not accept")
    assert "arena" not in browser.text("body")
    sign_in(browser, listener.read_token)
    browser.wait_text(".fleet", "3 ready")
    assert browser.text("#name") == "fra-12" and browser.text("#totals b") == "3,3,0,6,0"

    supervisor.cli("upgrade")
    supervisor.api.close()
    allocation = supervisor.allocate("arena", key="secret-key", context="secret-context")
    browser.wait_text("#events", "slot 0 allocated")
    assert browser.text("#events").count("ready after") == 3
    browser.wait_text(".fleet", "1 allocated")
    browser.click(".grid [data-state=allocated]")
    browser.wait_text("#facts", allocation["id"])
    assert "secret" not in browser.text("body")
    assert browser.evaluate("document.querySelector('#plot-used polyline').getBBox().height") > 0

    supervisor.kill(signal.SIGUSR2)
    browser.wait_text("#link", "the host does not answer")
    browser.click("#sign-out")
    assert browser.evaluate("sessionStorage.length") == 0 and browser.count(".fleet") == 0


def test_text_from_games_and_callers_stays_text(supervisor, listener, visit):
    broken = puppet(f"say log {MARKUP}", "exit 3")
    arena = puppet(version=f"v {MARKUP}", labels={"map": f"label {MARKUP}"}, lists={"teams": 2})
    browser = visit({"arena": arena, "broken": broken}, {"region": f"region {MARKUP}"})
    sign_in(browser, listener.read_token)
    browser.wait_text(".fleet", "exited with status 3")
    browser.wait_text(".fleet pre", "paddock logs broken-")
    assert f"log {MARKUP}" not in browser.text("body"), "a log may hold contexts and tickets"
    browser.wait_text(".fleet", "1 ready")
    supervisor.allocate("arena", changes={"annotations": {"note": f"caller {MARKUP}"}})
    [server] = supervisor.servers("arena")
    assert supervisor.tell(server, f"list-add teams game {MARKUP}") >= 0
    browser.click(f".grid [value={server['id']}]")
    browser.wait_text("#facts", f"teams: game {MARKUP}")
    browser.wait_text("#facts", f"note: caller {MARKUP}")
    browser.wait_text("#facts", f"map: label {MARKUP}")
    supervisor.reload({"arena": puppet(version=f"w {MARKUP}")}, {"region": f"region {MARKUP}"}, api=listener.section)
    browser.wait_text("#events", f"w {MARKUP}")
    assert f"region {MARKUP}" in browser.text("#about")
    assert browser.count("img, i") == 0


def test_a_thousand_servers(supervisor, listener, visit):
    browser = visit({"arena": {"command": ["/bin/sleep", "600"], "sdk": "none", "ports": [], "count": 1000}})
    sign_in(browser, listener.read_token)
    browser.wait_text(".fleet", "1,000 ready")
    wait_until(lambda: browser.count(".grid [data-state=ready]") == 1000)
    wait_until(lambda: browser.count("#events li") == 100)
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
