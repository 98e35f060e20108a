"""The examples that read a user's files take them as people save them, or say what is wrong."""

import gzip
import os
import random
import subprocess
from collections.abc import Callable

import pytest


def run(example: str, contents: bytes, *words: str, status: int = 0) -> str:
    """Gives the example a file, and returns its output, or its message if it should fail."""
    program = os.environ[f"{example.upper()}_EXAMPLE"]
    done = subprocess.run([program, "/dev/stdin", *words], input=contents, capture_output=True, timeout=300)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode()


@pytest.mark.parametrize(
    "text",
    [
        "Zürich\ncat\ncart",
        "\ufeffZürich\r\ncat \r\n\r\ncart\r\ncat\r\n",
        "Zürich\rcat\rcart\r",
        "3\nZürich/M\ncat/SM\ncart/DG\n",
        "Zürich\t900\ncat\t80\ncart\t7\n",
        '"Zürich",900\n"cat",80\n"cart",7\n',
    ],
)
def test_word_lists(text: str) -> None:
    assert run("spelling", text.encode(), "ZÜRICH", "cast").splitlines() == [
        "ZÜRICH: Zürich (0) cart (5) cat (6)",
        "cast: cat (1) cart (1) Zürich (6)",
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "no words"),
        ("cat\nZürich\n".encode("latin1"), ":2: this is not UTF-8"),
        ("cat\n".encode("utf-16"), "UTF-16"),
        (b"PK\3\4\x14\0", "not plain text"),
        (b"cat\n\n" + b"a" * 101, ":3: a word has over 100 letters"),
    ],
)
def test_wrong_word_lists(contents: bytes, message: str) -> None:
    assert message in run("spelling", contents, "cat", status=2)


def wrapped(bases: str, end: str = "\n") -> str:
    return "".join(bases[i : i + 70] + end for i in range(0, len(bases), 70))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("chr1", lambda bases: f">chr1 a description\n{bases}"),
        ("chr1", lambda bases: "\ufeff>chr1\r\n" + wrapped(bases.lower(), " \r\n")),
        ("chr1", lambda bases: f";old\n>empty\n>short\nAT\n\n> chr1\n{wrapped(bases)}>gap\n{'N' * 500}\n"),
        ("chr1", lambda bases: ">chr1\n" + wrapped(bases.replace("T", "U").replace("A", "A-"))),
        ("unnamed", wrapped),
    ],
)
def test_fasta(name: str, save: Callable[[str], str]) -> None:
    choose = random.Random(1).choices
    bases = "".join(choose("AT", k=1000) + choose("GC", k=200) + choose("ATN", k=300))
    assert run("gc_regions", save(bases).encode()) == f"{name}\t1000\t1200\t1.000\n"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b">only a header\n", "no bases"),
        (gzip.compress(b">a\nACGT\n"), "zcat"),
        (b">protein\nMVLSPAD\n", ":2: 'L' is not a base"),
        (b"@read\nACGT\n+\nIIII\n", "FASTQ"),
    ],
)
def test_wrong_fasta(contents: bytes, message: str) -> None:
    assert message in run("gc_regions", contents, status=2)
