"""What installing the package gives."""
import pwd
import re

from .service import HERE, run, show, status


def test_installing_starts_the_service_on_the_shipped_configuration():
    assert (show("ActiveState"), show("UnitFileState")) == ("active", "enabled")
    assert show("StatusText").startswith("0 servers")
    assert status()["host"]["pid"] == int(show("MainPID"))


def test_there_are_two_system_users():
    supervisor, game = pwd.getpwnam("paddock"), pwd.getpwnam("paddock-game")
    assert 0 < supervisor.pw_uid < 1000 and 0 < game.pw_uid < 1000
    assert supervisor.pw_uid != game.pw_uid and supervisor.pw_gid != game.pw_gid


def test_systemd_analyze_verifies_the_units():
    units = [path for path in run("dpkg", "-L", "paddock").splitlines() if path.endswith((".service", ".socket"))]
    assert len(units) >= 2
    assert run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *units) == ""


def test_the_security_score_is_no_worse_than_documented():
    documented = re.search(r"exposure of ([0-9.]+)", (HERE / "install.md").read_text())[1]
    report = run("systemd-analyze", "security", "--no-pager", "paddock.service")
    assert float(re.search(r"Overall exposure level for paddock.service: ([0-9.]+)", report)[1]) <= float(documented)


def complete(*words):
    script = """. /usr/share/bash-completion/completions/paddock
                COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                _paddock paddock "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
                echo "${COMPREPLY[@]}" """
    return run("bash", "-c", script, "bash", "paddock", *words).split()


def test_bash_completes_commands_options_and_names(arena):
    assert complete("und") == ["undrain"]
    assert complete("drain", "--dea") == ["--deadline"]
    assert complete("allocate", "") == ["arena"]
    assert complete("allocate", "--key", "") == []
    assert set(complete("logs", "")) == {"arena/0", "arena/1", *(server["id"] for server in arena)}
