import contextlib

import pytest

pytest.register_assert_rewrite("support")

from support import Supervisor  # noqa: E402
from support.network import Receiver  # noqa: E402


@pytest.fixture
def new_supervisor():
    """Makes supervisors that are not started yet. Each is stopped and checked for leaks when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(Supervisor()))


@pytest.fixture
def supervisor(new_supervisor):
    return new_supervisor()


@pytest.fixture
def new_receiver():
    """Makes mock upstreams and webhooks."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(contextlib.closing(Receiver(*arguments, **options)))
