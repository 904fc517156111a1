"""The ids of shardmesh-lm beside those of Hugging Face tokenizers. LM names the program."""

import importlib
import importlib.util
import os
import random
import subprocess
import sys
import tempfile
import unicodedata
import unittest
from pathlib import Path

if "SHARDMESH_TEST_DATA" not in os.environ or importlib.util.find_spec("tokenizers") is None:
    print("skipped: needs SHARDMESH_TEST_DATA and the Python package tokenizers")
    sys.exit(77)

peer = importlib.import_module("bench.peers.wordpiece")
DATA = Path(os.environ["SHARDMESH_TEST_DATA"])
TEXTS = [DATA / "tinyshakespeare" / "input.txt", *sorted((DATA / "udhr").glob("*.txt"))]
ADLAM_MARKS = set(map(chr, range(0x1E944, 0x1E94B)))


def lm(*arguments):
    command = [os.environ["LM"], *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def is_settled(character):
    """Whether Unicode 3.2 had this character already, in today's category."""
    return unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character) != "Cn"


class SameIds(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.lines = [line for text in TEXTS for line in peer.read_lines(text)]

    def differing(self, lines, vocabulary, cased, our_vocabulary=None):
        text = self.folder / "in.txt"
        text.write_bytes("".join(line + "\n" for line in lines).encode())
        flags = ["--cased"] if cased else []
        ours = lm("tokenize", "--vocab", our_vocabulary or vocabulary, *flags, text).splitlines()
        theirs = peer.encode(peer.load(vocabulary, cased), lines)
        rows = zip(lines, ours, theirs, strict=True)
        return [line for line, ids, other in rows if ids != " ".join(map(str, other.ids))]

    def test_berts_vocabularies(self):
        self.assertGreater(len(TEXTS), 1)
        for name in ("uncased", "cased", "multilingual-cased"):
            folder = DATA / "bert" / f"bert-base-{name}"
            for ours in (folder / "vocab.txt", *folder.glob("tokenizer.json")):
                differing = self.differing(
                    self.lines, folder / "vocab.txt", name != "uncased", ours
                )
                self.assertEqual(differing[:3], [], ours)

    def test_a_trained_vocabulary(self):
        vocabulary = self.folder / "vocab.txt"
        for cased in (False, True):
            lm("vocab", "--size", 20000, "--out", vocabulary, *["--cased"] * cased, *TEXTS)
            # Adlam's accents date from Unicode 9, and Hugging Face does not strip them.
            lines = [line for line in self.lines if cased or ADLAM_MARKS.isdisjoint(line)]
            self.assertEqual(self.differing(lines, vocabulary, cased)[:3], [])

    def test_every_code_point_and_random_mixtures(self):
        everything = [chr(c) for c in range(0x110000) if c != 10 and not 0xD800 <= c < 0xE000]
        # With each character as a piece, the ids spell out the normalised text.
        visible = [c for c in everything if c < "\U00033000" and not c.isspace()]
        vocabulary = self.folder / "vocab.txt"
        pieces = [*peer.SPECIAL_TOKENS, *visible, *("##" + c for c in visible)]
        vocabulary.write_bytes("\n".join(pieces).encode())
        kinds = {}
        for character in filter(is_settled, everything):
            kind = unicodedata.category(character), unicodedata.combining(character) > 0
            kinds.setdefault(kind, []).append(character)
        pools = [*kinds.values(), ["[MASK]", "[", "MASK]", " ", "a", "\t"]]
        draw = random.Random(1)
        mixtures = [
            "".join(map(draw.choice, draw.choices(pools, k=draw.randint(0, 30))))
            for _ in range(20000)
        ]
        for cased in (False, True):
            lines = self.differing([f"a{c}b" for c in everything], vocabulary, cased)
            print(f"{'cased' if cased else 'uncased'}: {len(lines)} code points differ")
            self.assertEqual([line for line in lines if is_settled(line[1])], [])
            self.assertEqual(self.differing(mixtures, vocabulary, cased)[:3], [])


unittest.main()
