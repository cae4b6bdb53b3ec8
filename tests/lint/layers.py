"""Holds each part's includes to the layering that the Makefile states.

Usage, from the top of the tree: layers.py 'FOLDER=PART ...' ..., the most dependent part first.
"""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
INCLUDE_ROOTS = (Path("supervisor"), Path("."), Path("sdk"))

# The core does no I/O and reads no clock. It takes formatting from stdio.h, and only the numbers from signal.h.
CORE_HEADERS = {f"{name}.h" for name in (
    "assert ctype errno inttypes limits signal stdalign stdarg stdbool stddef stdint stdio stdlib string strings"
).split()}


def owner(header: str, is_quoted: bool, source: Path) -> str | None:
    """The part that holds the file which the compiler would find, however it is spelled. None for a system header."""
    for root in (source.parent, *INCLUDE_ROOTS) if is_quoted else INCLUDE_ROOTS:
        path = (root / header).resolve()
        if path.is_file() and path.is_relative_to(Path.cwd()):
            return path.relative_to(Path.cwd()).as_posix().removeprefix("supervisor/").split("/")[0]
    return None


def check_part(folder: Path, allowed: set[str], below: set[str]) -> Iterator[str]:
    part, used = folder.name, set()
    for source in sorted(folder.rglob("*.[ch]")):
        for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            header = match[2]
            other = owner(header, match[1] == '"', source)
            used.add(other)
            if other not in {None, part, *allowed}:
                yield f"{source}:{number}: {part} may not include {other}"
            elif other is None and part == "core" and header not in CORE_HEADERS:
                yield f"{source}:{number}: core does no I/O and reads no clock, so it may not include {header}"
    for other in sorted(allowed - below):
        yield f"Makefile: USES_{part} names {other}, which does not follow it in PARTS"
    for other in sorted(allowed - used):
        yield f"Makefile: USES_{part} names {other}, which it never includes"


def check(arguments: list[str]) -> Iterator[str]:
    uses = {Path(folder): set(parts.split()) for folder, parts in (argument.split("=") for argument in arguments)}
    names = [folder.name for folder in uses]
    for index, (folder, allowed) in enumerate(uses.items()):
        yield from check_part(folder, allowed, {"sdk", *names[index + 1:]})
    for folder in sorted({source.parent for source in Path("supervisor").glob("*/*.[ch]")} - uses.keys()):
        yield f"Makefile: {folder} is not in PARTS"


if __name__ == "__main__":
    problems = list(check(sys.argv[1:]))
    if problems:
        sys.exit("\n".join([*problems, "docs/development.md describes the layers."]))
