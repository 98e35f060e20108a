"""The `ptxkit` fixture runs the built command on the simulator, in an empty working folder."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest


class Command:
    def __init__(self, program):
        self.program = program

    def __call__(self, *words, status=0, **options):
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("text", not isinstance(options.get("input"), bytes))
        done = subprocess.run([self.program, *words], stderr=subprocess.PIPE, timeout=300, **options)
        assert done.returncode == status, done.stderr
        return done

    def json(self, *words, status=0):
        report = json.loads(self(*words, "--json", status=status).stdout)
        assert report["status"] == status
        return report

    def refusal(self, *words, **options):
        return self(*words, status=2, **options).stderr

    @staticmethod
    def launch(kernel, *words, block=1):
        """The words that run a kernel of kernels.ptx in one block."""
        return ("run", "kernels.ptx", "--kernel", kernel, "--grid", "1", "--block", str(block), *words)


@pytest.fixture
def ptxkit(tmp_path, monkeypatch):
    program = os.path.abspath(os.environ["PTXKIT"])
    shutil.copy(Path(__file__).parent / "data" / "kernels.ptx", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PTXKIT_DEVICE", "sim")
    return Command(program)
