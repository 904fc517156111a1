"""WordPiece on one thread, beside Hugging Face tokenizers. Needs the data in docs/tokenizer.md."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.compare import table
from bench.compare.launch import ROOT, SERIAL, Result

LM = ROOT / "build" / "bin" / "shardmesh-lm"
# tokenizers 1.x is much faster but has no trainer, so ./run bench also installs a 0.x here.
OLD_PYTHON = ROOT / ".cache" / "tokenizers-0" / "bin" / "python"


def peer(python: object, *arguments: object) -> Result:
    return SERIAL.run(python, "-m", "bench.peers.wordpiece", *arguments)


def joined(files: list[Path], target: Path) -> Path:
    target.write_bytes(b"".join(file.read_bytes() for file in files))
    return target


def compare_encoding(data: Path, scratch: Path) -> None:
    udhr = joined(sorted((data / "udhr").glob("*.txt")), scratch / "udhr.txt")
    cases = [
        ("Shakespeare", data / "tinyshakespeare" / "input.txt", "uncased", 20),
        ("Multi30k English", data / "multi30k" / "train.en", "cased", 20),
        ("UDHR", udhr, "multilingual-cased", 8),
        ("UDHR", udhr, "uncased", 8),
        ("Multi30k Czech", data / "multi30k" / "train.cs", "multilingual-cased", 8),
    ]
    pythons = [sys.executable, *([OLD_PYTHON] if OLD_PYTHON.exists() else [])]
    table.heading(
        "WordPiece on one thread",
        *("Text", "Vocabulary", "Input", "shardmesh, MB/s"),
        *("Speed-up over tokenizers" for _ in pythons),
    )
    for name, text, vocabulary, target in cases:
        arguments = ["--vocab", data / "bert" / f"bert-base-{vocabulary}" / "vocab.txt"]
        arguments += ["--text", text, *(["--cased"] if vocabulary != "uncased" else [])]
        ours = SERIAL.ours("tokenize", *arguments)
        peers = [peer(python, *arguments) for python in pythons]
        if any(ours["checksum"] != theirs["checksum"] for theirs in peers):
            sys.exit(f"{name}, {vocabulary}: the ids differ from those of Hugging Face")
        for form, key in (("whole", "seconds"), ("batch of lines", "batch_seconds")):
            ratios = (
                f"{p['version']}: {table.at_least(p[key] / ours[key], target)}" for p in peers
            )
            table.row(name, vocabulary, form, f"{ours['bytes'] / ours[key] / 1e6:.0f}", *ratios)


def command_seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run(
        [LM, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - start


def compare_training(data: Path, scratch: Path) -> None:
    lines = (data / "tinyshakespeare" / "input.txt").read_bytes().splitlines(keepends=True)
    cut = len(lines) * 9 // 10
    (scratch / "plays.txt").write_bytes(b"".join(lines[:cut]))
    (scratch / "plays-held-out.txt").write_bytes(b"".join(lines[cut:]))
    joined(sorted((data / "multi30k").glob("train.*")), scratch / "captions.txt")
    joined(sorted((data / "multi30k").glob("val.*")), scratch / "captions-held-out.txt")
    table.heading(
        "Training a vocabulary on one thread (shardmesh-lm as a whole command)",
        *("Corpus", "Size", "shardmesh, ms", "tokenizers", "Its ms", "Speed-up", "Held-out tokens"),
    )
    cases = [
        ("Shakespeare", "plays", 500),
        ("Shakespeare", "plays", 2000),
        ("Shakespeare", "plays", 8000),
        ("Multi30k, four languages", "captions", 30000),
    ]
    for name, stem, size in cases:
        text, held_out = scratch / f"{stem}.txt", scratch / f"{stem}-held-out.txt"
        files = scratch / "ours.txt", scratch / "theirs.txt"
        ours = statistics.median(
            command_seconds("vocab", "--size", size, "--out", files[0], text) for _ in range(5)
        )
        theirs = peer(OLD_PYTHON, "--vocab", files[1], "--text", text, "--size", size)
        our_tokens, their_tokens = (
            SERIAL.ours("tokenize", "--vocab", file, "--text", held_out)["tokens"] for file in files
        )
        table.row(
            *(name, size, table.milliseconds(ours), theirs["version"]),
            table.milliseconds(theirs["seconds"]),
            table.at_least(theirs["seconds"] / ours, 2),
            table.at_most(our_tokens / their_tokens, 1.02),
        )


def run() -> None:
    data = os.environ.get("SHARDMESH_TEST_DATA")
    if not data:
        print("\nThe suite text is skipped: SHARDMESH_TEST_DATA is unset (see docs/tokenizer.md).")
        return
    if not LM.exists():
        print("\nThe suite text is skipped: this build has no shardmesh-lm.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        compare_encoding(Path(data).resolve(), Path(scratch))
        if OLD_PYTHON.exists():
            compare_training(Path(data).resolve(), Path(scratch))
        else:
            print(f"\nTraining is skipped: ./run bench has not yet installed {OLD_PYTHON}.")
