"""The check behind `make lint-layers` passes a sound tree and names each kind of fault."""
import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[1] / "lint/layers.py"
FILES = {
    "supervisor/api/api.h": '#include "core/core.h"\n#include <unistd.h>\n',
    "supervisor/core/core.h": "#include <stdint.h>\n",
    "sdk/paddock.h": "",
}
USES = {"api": "core", "core": ""}


def check(tree, files, uses):
    for name, text in (FILES | files).items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    layers = [f"supervisor/{part}={others}" for part, others in (USES | uses).items()]
    return subprocess.run([sys.executable, CHECK, *layers], cwd=tree, capture_output=True, text=True, timeout=60)


def test_a_sound_tree_passes(tmp_path):
    result = check(tmp_path, {}, {})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("files, uses, complaint", [
    ({"supervisor/core/a.c": '\n#include "api/api.h"'}, {}, "supervisor/core/a.c:2: core may not include api"),
    ({"supervisor/core/a.c": '#include "../api/api.h"'}, {}, "core may not include api"),
    ({"supervisor/api/a.c": "#  include <paddock.h>"}, {}, "api may not include sdk"),
    ({"supervisor/core/a.c": "#include <time.h>"}, {}, "may not include time.h"),
    ({"supervisor/core/a.c": '#include "api/api.h"'}, {"core": "api"}, "does not follow it in PARTS"),
    ({}, {"core": "sdk"}, "USES_core names sdk, which it never includes"),
    ({"supervisor/new/a.c": ""}, {}, "supervisor/new is not in PARTS"),
])
def test_a_fault_is_named(tmp_path, files, uses, complaint):
    result = check(tmp_path, files, uses)
    assert result.returncode == 1
    assert complaint in result.stderr
