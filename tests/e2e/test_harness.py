"""The checks at the end of each test can fail."""
import signal
import subprocess

import pytest

from support import Supervisor, puppet, wait_until


def leak_an_object(supervisor):
    board = supervisor.objects()[0]
    board.with_name(board.name.rpartition("-")[0] + "-leaked").touch()


def leak_a_process(supervisor):
    subprocess.run(["setsid", "--fork", "sleep", "60"], cwd=supervisor.root, check=True)


def print_a_report(supervisor):
    supervisor.tell(supervisor.servers()[0], "say ==1==ERROR: AddressSanitizer: a pretend report")


def crash(supervisor):
    supervisor.send_signal(signal.SIGKILL)
    wait_until(supervisor.process.poll)


@pytest.mark.parametrize("fault, words", [
    (leak_an_object, "objects were left"),
    (leak_a_process, "leaked processes"),
    (print_a_report, "a pretend report"),
    (crash, "exited with -9"),
])
def test_a_fault_fails_the_test_and_is_cleaned_up(fault, words):
    supervisor = Supervisor()
    try:
        supervisor.run({"arena": puppet()})
        fault(supervisor)
    finally:
        with pytest.raises(AssertionError, match=words):
            supervisor.close()
    assert not supervisor.objects() and not supervisor.root.exists()
