"""These tests install the package and kill its service, so they run only in the machine that run.sh boots."""
import pytest

from . import service


def pytest_ignore_collect():
    return not service.DEB.exists()


@pytest.fixture(scope="session", autouse=True)
def package():
    service.run("dpkg", "-i", service.DEB)


@pytest.fixture
def arena():
    """The service is running with two ready servers. It is kept from test to test, since emulation is slow."""
    service.configure(arena=service.ARENA)
    if service.attempt("paddock", "reload").returncode != 0:
        service.systemctl("start")
    return service.ready("arena", 2)


@pytest.fixture
def match(arena):
    match = service.Match()
    yield match
    service.attempt("paddock", "release", match.allocation["id"])


@pytest.fixture
def override():
    yield service.override
    service.override("")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        journal = service.attempt("journalctl", "-q", "-n", "30", "-o", "short-monotonic", "--no-hostname").stdout
        report.sections.append(("journal", journal))
