"""Runs the modules in benchmarks/, prints their figures and saves them. A miss is reported; only a failure fails."""
import argparse
import importlib
import os
import signal
import sys
import time
import traceback
from pathlib import Path

from harness import Figure, Skipped, machine
from harness.bench import INTERRUPTS, open_bench
from harness.figures import HEADINGS
from harness.results import Results, benchmark_names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--build", "--unpacked", "--figures"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    parser.add_argument("--only", type=lambda text: text.split(","), help="benchmarks, separated by commas")
    options = parser.parse_args()
    if unknown := set(options.only or ()) - set(benchmark_names()):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}; there are {', '.join(benchmark_names())}")
    return options


def earlier_results(options: argparse.Namespace) -> Results:
    """A run of some benchmarks keeps what the others measured on this machine."""
    if options.only and options.figures.exists():
        results = Results.load(options.figures)
        if (results.hardware, results.quick) == (machine.describe(), options.quick):
            return results
    return Results(machine.describe(), options.quick)


def measure(name: str, options: argparse.Namespace, results: Results) -> bool:
    """Returns False if the benchmark failed."""
    print(f"{name} ... ", end="", flush=True)
    began = time.monotonic()
    results.forget(name)
    try:
        with open_bench(options.build, options.unpacked, options.quick) as bench:
            bench.require_room(2 * bench.servers)
            results.figures[name] = list(importlib.import_module(f"benchmarks.{name}").run(bench))
        print(f"{time.monotonic() - began:.1f} s")
    except Skipped as reason:
        results.skipped[name] = str(reason)
        print(f"skipped: {reason}")
    except Exception:
        print(f"FAILED\n{traceback.format_exc()}")
        return False
    finally:
        results.save(options.figures)
    return True


def print_table(figures: list[Figure]) -> None:
    rows = [HEADINGS, *(figure.cells() for figure in figures)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def interrupt(*_: object) -> None:
    for number in INTERRUPTS:  # a second one must not cut the clearing up short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    options = parse_options()
    for number in INTERRUPTS:
        signal.signal(number, interrupt)
    names = options.only or benchmark_names()
    results = earlier_results(options)
    print(results.hardware)
    if options.quick:
        print("These sizes only show that the benchmarks work; the targets are for the full ones.")
    if (load := os.getloadavg()[0]) > len(os.sched_getaffinity(0)) / 2:
        print(f"The load average is {load:.1f}; figures from a busy machine mean little.")
    failed = [name for name in names if not measure(name, options, results)]
    print()
    print_table(results.of(names))
    print(f"\nSaved in {options.figures}.", flush=True)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
