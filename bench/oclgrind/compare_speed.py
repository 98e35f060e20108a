#!/usr/bin/env python3
"""Times the plain softmax under `ptxkit run` and under Oclgrind, without checks and with them.

    bench/oclgrind/compare_speed.py [--rows 128] [--columns 4096] [--ptxkit build/bin/ptxkit]

A time is the CPU time of a whole process, on one thread. At the default size Oclgrind takes about a minute
in all. Needs oclgrind-kernel on the PATH, and NumPy.
"""

import argparse
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
THREADS = 256
PTXKIT_RUNS = 11  # one is too short to trust
STEP = 2.0**-12  # between two inputs; it keeps Oclgrind's running sum exact


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(folder: Path, command: list[str]) -> tuple[float, str]:
    """The CPU time and the output. Oclgrind reports findings on standard error, and still exits with 0."""
    start = cpu_seconds_of_children()
    done = subprocess.run(command, cwd=folder, text=True, capture_output=True)
    if done.returncode != 0 or (done.stderr and command[0] == "oclgrind-kernel"):
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return cpu_seconds_of_children() - start, done.stdout


def ptxkit_command(folder: Path, ptxkit: str, rows: int, columns: int) -> list[str]:
    np.save(folder / "x.npy", STEP * np.arange(rows * columns, dtype=np.float32))
    run(folder, [ptxkit, "emit", "softmax_kernel", "-o", "softmax.ptx"])
    launch = f"--grid {rows} --block {THREADS} x.npy new:f32:{rows}x{columns} u32:{columns}"
    return [ptxkit, "run", "softmax.ptx", "--device", "sim", "--threads", "1", *launch.split()]


def oclgrind_command(folder: Path, rows: int, columns: int, prints_result: bool = False) -> list[str]:
    count = rows * columns
    lines = [
        "softmax.cl",
        "softmax",
        f"{rows * THREADS} 1 1",
        f"{THREADS} 1 1",
        f"<size={4 * count} range=0:{STEP!r}:{STEP * (count - 1)!r}>",
        f"<size={4 * count} noinit{' dump' if prints_result else ''}>",
        f"<size=4> {columns}",
    ]
    (folder / "softmax.sim").write_text("\n".join(lines) + "\n")
    shutil.copy(HERE / "softmax.cl", folder)
    return ["oclgrind-kernel", "--num-threads", "1", "softmax.sim"]


def check_that_results_agree(folder: Path, ptxkit: str) -> None:
    rows, columns = 2, 600
    run(folder, [*ptxkit_command(folder, ptxkit, rows, columns), "--out", "out"])
    _, dump = run(folder, oclgrind_command(folder, rows, columns, prints_result=True))
    theirs = np.array(re.findall(r"output\[\d+\] = (\S+)", dump), dtype=np.float32)
    np.testing.assert_allclose(np.load(folder / "out" / "arg1.npy").ravel(), theirs, rtol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=128)
    parser.add_argument("--columns", type=int, default=4096)
    parser.add_argument("--ptxkit", type=Path, default=HERE.parents[1] / "build" / "bin" / "ptxkit")
    options = parser.parse_args()
    ptxkit = str(options.ptxkit.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        check_that_results_agree(folder, ptxkit)
        ours = ptxkit_command(folder, ptxkit, options.rows, options.columns)
        theirs = oclgrind_command(folder, options.rows, options.columns)
        print(f"{'':12}{'ptxkit':>12}{'Oclgrind':>12}{'ratio':>8}")
        for title, our_checks, their_checks in [
            ("no checks", [], []),
            ("with checks", ["--sanitize"], ["--data-races", "--uninitialized"]),
        ]:
            fast = statistics.median(run(folder, ours + our_checks)[0] for _ in range(PTXKIT_RUNS))
            slow, _ = run(folder, theirs + their_checks)
            print(f"{title:12}{fast:10.3f} s{slow:10.3f} s{slow / fast:8.0f}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} was not found")
