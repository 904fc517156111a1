"""Runs shardmesh-lm as a user does. LM and MPIEXEC name the programs."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path


def command(*arguments, ranks=0):
    launcher = [os.environ["MPIEXEC"], "-n", str(ranks)] if ranks else []
    return [*launcher, os.environ["LM"], *map(str, arguments)]


def read_log(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def attempt(self, *arguments, ranks=0):
        words = command(*arguments, ranks=ranks)
        return subprocess.run(words, capture_output=True, encoding="utf-8", timeout=200)

    def output(self, *arguments, ranks=0):
        done = self.attempt(*arguments, ranks=ranks)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def assert_fails(self, message, *arguments, ranks=0):
        done = self.attempt(*arguments, ranks=ranks)
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(done.stderr.count(message), 1, done.stderr)
