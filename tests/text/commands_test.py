"""shardmesh-lm vocab and tokenize, run as a user runs them. LM and MPIEXEC name the programs."""

import array
import ast
import os
import pty
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

LM = os.environ["LM"]
PIECES = "[UNK]\nto\nbe\n##e\n,\n[SEP]\n中\n"


def lm(*arguments, ranks=0, environment=None, **options):
    launcher = [os.environ["MPIEXEC"], "-n", str(ranks)] if ranks else []
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(
        [*launcher, LM, *map(str, arguments)],
        env=os.environ | (environment or {}),
        encoding="utf-8",
        timeout=100,
        **options,
    )


def corpus(words):
    draw = random.Random(1)
    known = ["".join(draw.choices("etaoinÉя中", k=draw.randint(1, 9))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(known) + 1)]
    return "".join(word + draw.choice("    \n,") for word in draw.choices(known, weights, k=words))


class Commands(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.vocab = self.write("vocab.txt", PIECES)
        self.out = self.folder / "out"

    def write(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def output(self, *arguments, **options):
        done = lm(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def tokenize(self, text, *arguments, **options):
        file = self.write("in.txt", text)
        return self.output("tokenize", "--vocab", self.vocab, file, *arguments, **options)

    def assert_fails(self, message, *arguments, **options):
        done = lm(*arguments, **options)
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(done.stderr.count(message), 1, done.stderr)

    def test_a_line_of_ids_for_each_line_however_saved(self):
        text = "To bee,\n\n  [SEP]中 x \nbe\n"
        for saved in (text, text[:-1], text.replace("\n", "\r\n"), "\ufeff" + text):
            self.assertEqual(self.tokenize(saved), "1 2 3 4\n\n5 6 0\n2\n")
        self.assertEqual(self.tokenize(text, "--pieces"), "to be ##e ,\n\n[SEP] 中 [UNK]\nbe\n")
        self.assertEqual(self.tokenize("To to", "--cased"), "0 1\n")
        self.assertEqual(self.tokenize(""), "")
        self.assertEqual(self.tokenize("to\n "), "1\n\n")
        self.assertEqual(self.tokenize("to\n", ranks=2), "1\n")
        piped = self.output("tokenize", "--vocab", self.vocab, "/dev/stdin", input="to be")
        self.assertEqual(piped, "1 2\n")

    def test_lines_longer_than_a_passage_on_any_threads(self):
        text = "to bee " * 200000 + "\n" + " " * 600000 + "be\n" + "to\n" * 200000
        expected = " ".join(["1 2 3"] * 200000) + "\n2\n" + "1\n" * 200000
        for threads in ("1", "3"):
            printed = self.tokenize(text, environment={"OMP_NUM_THREADS": threads})
            self.assertTrue(printed == expected)

    def test_the_token_file_is_an_npy_of_int32(self):
        for count in (0, 100000):
            self.tokenize("to bee\n" * count, "--out", self.out)
            contents = self.out.read_bytes()
            start = 10 + int.from_bytes(contents[8:10], "little")
            self.assertEqual((contents[:8], start % 64), (b"\x93NUMPY\x01\x00", 0))
            header = ast.literal_eval(contents[10:start].decode())
            self.assertEqual(
                header, {"descr": "<i4", "fortran_order": False, "shape": (3 * count,)}
            )
            self.assertTrue(contents[start:] == array.array("i", [1, 2, 3] * count).tobytes())

    def test_memory_does_not_follow_the_length_of_a_line_or_a_word(self):
        for block in (b"to be " * 200000, b"b" * 1200000):
            command = [LM, "tokenize", "--vocab", self.vocab, "/dev/stdin"]
            environment = os.environ | {"OMP_NUM_THREADS": "2"}
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment
            )
            for _ in range(120):
                child.stdin.write(block)
            status = Path(f"/proc/{child.pid}/status").read_text()
            child.stdin.close()
            self.assertEqual(child.wait(), 0)
            self.assertLess(int(status.split("VmHWM:")[1].split()[0]), 100000)

    def test_the_vocabulary_is_the_same_on_any_ranks_and_threads(self):
        files = [self.write("a.txt", corpus(150000)), self.write("b.txt", ""), self.vocab]
        train = ("vocab", "--size", 900, "--out", self.out, *files)
        self.output(*train, environment={"OMP_NUM_THREADS": "1"})
        expected = self.out.read_bytes()
        self.assertEqual(expected.count(b"\n"), 900)
        jobs = [(0, {"OMP_NUM_THREADS": "3"}), (1, {}), (2, {}), (3, {"SHARDMESH_NODE_SIZE": "2"})]
        for ranks, environment in [*jobs, (4, {"SHARDMESH_TRANSPORT": "mpi"}), (6, {})]:
            self.out.unlink()
            self.output(*train, ranks=ranks, environment=environment)
            self.assertEqual(self.out.read_bytes(), expected, ranks)
        self.assertNotIn(
            "[UNK]", self.output("tokenize", "--vocab", self.out, "--pieces", files[0])
        )

    def test_ranks_without_words(self):
        text = self.write("in.txt", "Ab")
        self.output("vocab", "--size", 50, "--cased", "--out", self.out, text, ranks=3)
        self.assertEqual(self.out.read_text().split()[5:], ["A", "b", "##b", "Ab"])

    def test_ranks_that_see_different_files(self):
        self.write("in.txt", "to be or not")
        other = self.folder / "other"
        other.mkdir()
        train = ("vocab", "--size", 50, "--out", self.out, "in.txt")
        both = (*train, ":", "-n", 1, "-wdir", other, LM, *train)
        self.assert_fails("size of in.txt differs", *both, ranks=1, cwd=self.folder)
        (other / "in.txt").write_text("to be")
        self.assert_fails("size of in.txt differs", *both, ranks=1, cwd=self.folder)

    def test_bad_input_is_named_and_nothing_is_lost(self):
        good = self.write("good.txt", "to be\n")
        bad = self.write("bad.txt", b"to be\n" * 100000 + b"caf\xe9\n")
        self.out.write_text("old")
        train = ("vocab", "--out", self.out, "--size")
        for ranks in (0, 3):
            self.assert_fails("bad.txt, line 100001: invalid UTF-8", *train, 50, bad, ranks=ranks)
            self.assert_fails("below the alphabet", *train, 8, good, ranks=ranks)
        self.assert_fails("none.txt: No such file", *train, 50, good, self.folder / "none.txt")
        self.assert_fails("would overwrite", *train, 50, self.out)
        as_json = ("vocab", "--size", 50, "--out", self.folder / "tokenizer.json", good)
        self.assert_fails("writes a vocab.txt", *as_json)
        tokenize = ("tokenize", "--out", self.out, "--vocab")
        self.assert_fails("bad.txt, line 100001: invalid UTF-8", *tokenize, self.vocab, bad)
        self.assert_fails("good.txt: the vocabulary has no [UNK]", *tokenize, good, good)
        self.assert_fails("would overwrite", *tokenize, self.vocab, self.out)
        self.assertEqual(self.out.read_text(), "old")
        self.assertEqual(len(list(self.folder.iterdir())), 4)
        with open("/dev/full", "w") as full:
            self.assert_fails("cannot write", "tokenize", "--vocab", self.vocab, good, stdout=full)

    def test_progress_shows_only_on_a_terminal(self):
        text = self.write("in.txt", "to be\n")
        for shown, command in (
            (b"tokenizing", ("tokenize", "--vocab", self.vocab, text)),
            (b"counting words", ("vocab", "--size", 50, "--out", self.out, text)),
        ):
            self.assertEqual(lm(*command).stderr, "")
            screen, terminal = pty.openpty()
            self.output(*command, stderr=terminal)
            os.close(terminal)
            self.assertIn(shown, os.read(screen, 4096))
            os.close(screen)


unittest.main()
