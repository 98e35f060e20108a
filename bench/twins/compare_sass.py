#!/usr/bin/env python3
"""Compares the machine code of kernels written in the DSL with that of their twins in CUDA C++.

    bench/twins/compare_sass.py [BUILD_FOLDER]

Both go through the same ptxas, for sm_90, and both run on the simulator, which shows that they compute the
same. Exits with 1 if ours takes over 1.05 times the instructions or the registers. Needs nvcc, ptxas and
cuobjdump on the PATH, and NumPy.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ARCH = "sm_90"
MOST_RATIO = 1.05

# The arguments of `ptxkit run`, and which of them is the result. x.npy has 2 rows of 5000.
LAUNCHES = {
    "saxpy": ("--grid 40 --block 256 f32:0.5 x.npy x.npy u32:10000", 2),
    "block_totals": ("--grid 40 --block 256 x.npy new:f32:40 u32:10000", 1),
    "cached_softmax": ("--grid 2 --block 256 x.npy new:f32:2x5000 u32:5000", 1),
}


@dataclass
class Cost:
    instructions: int
    registers: int


def run(folder: Path, *command: str | Path) -> str:
    done = subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


def cost_of(folder: Path, ptx: Path) -> Cost:
    log = run(folder, "ptxas", f"-arch={ARCH}", "-v", ptx, "-o", "kernel.cubin")
    listing = run(folder, "cuobjdump", "-sass", "kernel.cubin")
    instructions = re.findall(r"/\*[0-9a-f]{4}\*/\s+([^;]+);", listing)
    # NOPs pad the code to a multiple of 128 bytes.
    count = sum(instruction.strip() != "NOP" for instruction in instructions)
    return Cost(count, int(re.findall(r"Used (\d+) registers", log)[0]))


def result_of(folder: Path, ptxkit: Path, ptx: Path, name: str) -> bytes:
    arguments, result = LAUNCHES[name]
    run(folder, ptxkit, "run", ptx, "--device", "sim", "--sanitize", "--out", "out", *arguments.split())
    return (folder / "out" / f"arg{result}.npy").read_bytes()


def compare(folder: Path, build: Path, name: str) -> bool:
    ours = build / "bench" / "generated" / "twin_kernels" / f"{name}.{ARCH}.ptx"
    theirs = folder / f"{name}.ptx"
    run(folder, "nvcc", f"-arch={ARCH}", "-ptx", HERE / f"{name}.cu", "-o", theirs)
    ptxkit = build / "bin" / "ptxkit"
    if result_of(folder, ptxkit, ours, name) != result_of(folder, ptxkit, theirs, name):
        sys.exit(f"{name} and its twin give different results, so they are not the same algorithm")
    dsl, cuda = cost_of(folder, ours), cost_of(folder, theirs)
    ratios = dsl.instructions / cuda.instructions, dsl.registers / cuda.registers
    print(
        f"{name:16}{dsl.instructions:6}{cuda.instructions:6}{ratios[0]:7.2f}"
        f"{dsl.registers:9}{cuda.registers:6}{ratios[1]:7.2f}"
    )
    return max(ratios) <= MOST_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", nargs="?", type=Path, default=HERE.parents[1] / "build")
    build = parser.parse_args().build.resolve()
    run(HERE, "cmake", "--build", build, "--target", "ptxkit", "twin_kernels_ptx")
    print(f"{'':16}{'SASS instructions':>19}{'registers':>22}")
    print(f"{'':16}{'DSL':>6}{'CUDA':>6}{'ratio':>7}{'DSL':>9}{'CUDA':>6}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((2, 5000), dtype=np.float32))
        verdicts = [compare(folder, build, name) for name in LAUNCHES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} was not found")
