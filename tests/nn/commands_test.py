"""shardmesh-lm train, eval, generate and export."""

import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

from program import ProgramTest, command, read_log

VERSE = "the quick brown fox jumps over a lazy dog , then naps under an old tree .\n"
SMALL = ("--layers", 2, "--model", 32, "--heads", 2, "--seq", 8, "--batch", 4, "--warmup", 2)


def results(run):
    """What a run's log says that does not depend on the clock."""
    return [(e["step"], e["loss"], e["grad_norm"], e.get("expert_load")) for e in read_log(run)]


def steps_logged(run):
    log = run / "log.jsonl"
    return log.read_text().count("\n") if log.exists() else 0


class Commands(ProgramTest):
    def setUp(self):
        super().setUp()
        self.text = self.write("verse.txt", VERSE * 40)
        self.out = self.folder / "run"

    def train(self, *arguments, out=None):
        return ("train", "--text", self.text, "--out", out or self.out, *SMALL, *arguments)

    def start(self, arguments, until_step):
        """Starts two ranks, and returns once they have logged a step."""
        job = subprocess.Popen(
            command(*arguments, ranks=2), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.addCleanup(job.wait)
        self.addCleanup(job.terminate)
        while steps_logged(self.out) < until_step:
            self.assertIsNone(job.poll())
            time.sleep(0.002)
        return job

    def test_from_text_to_a_model_that_recites_it(self):
        shown = self.output(*self.train("--steps", 80, "--rate", 0.01), ranks=2)
        self.assertIn("step 80 of 80", shown)
        log = read_log(self.out)
        self.assertEqual([entry["step"] for entry in log], list(range(1, 81)))
        self.assertGreater(log[-1]["bytes_sent"], 0)
        self.assertLess(log[-1]["validation_loss"], 0.2)
        self.assertIn("<svg", (self.out / "loss.svg").read_text())
        score = json.loads(self.output("eval", "--checkpoint", self.out, "--json", ranks=3))
        self.assertAlmostEqual(score["loss"], log[-1]["validation_loss"], places=4)

        exported = self.folder / "exported"
        self.output("export", "--checkpoint", self.out, "--out", exported)
        for model, ranks in ((self.out, 2), (exported, 0)):
            prompt = ("--prompt", "The quick", "--tokens", 15, "--temperature", 0)
            text = self.output("generate", "--checkpoint", model, *prompt, ranks=ranks)
            self.assertEqual(text, VERSE.replace(" ,", ",").replace(" .", "."))

        tuned = self.folder / "tuned"
        start = ("--init", exported, "--text", self.out / "tokens.npy", "--steps", 1)
        self.output("train", *start, "--out", tuned)
        self.assertLess(read_log(tuned)[0]["loss"], 0.3)

    def test_a_killed_run_resumes_with_the_same_bits(self):
        options = ("--steps", 40, "--experts", 2, "--dropout", 0.1, "--mesh", "data=2")
        options += ("--compress", "topk", "--density", 0.1)
        unbroken, dense = self.folder / "unbroken", self.folder / "dense"
        self.output(*self.train(*options, out=unbroken), ranks=2)
        # A step's entry is written just before its checkpoint, so the kill lands in that save.
        for step in (1, 9, 17):
            job = self.start(self.train(*options, "--save-every", 1, "--resume"), step)
            for children in Path(f"/proc/{job.pid}/task").glob("*/children"):
                for rank in children.read_text().split():
                    os.kill(int(rank), signal.SIGKILL)
            job.wait()
        self.output("train", "--out", self.out, "--resume", "--save-every", 100, ranks=2)
        self.assertEqual(results(self.out), results(unbroken))
        self.output(
            *self.train("--steps", 1, "--experts", 2, "--mesh", "data=2", out=dense), ranks=2
        )
        self.assertLess(read_log(unbroken)[0]["bytes_sent"], read_log(dense)[0]["bytes_sent"] / 3)

    def test_a_signal_or_the_clock_saves_and_stops(self):
        job = self.start(self.train("--steps", 10**6), 2)
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(job.wait(60), 0)
        stopped = steps_logged(self.out)
        shown = self.output("train", "--out", self.out, "--resume", "--max-minutes", 1e-6)
        self.assertIn(f"step {stopped + 1} is saved", shown)

    def test_a_run_is_never_lost(self):
        self.output(*self.train("--steps", 2))
        log, manifest = results(self.out), self.out / "checkpoint" / "manifest.json"
        saved = manifest.read_bytes()
        resume = ("train", "--out", self.out, "--resume")
        self.assert_fails("holds a run", *self.train(), ranks=2)
        self.assert_fails("holds another model", *resume, "--layers", 3)
        self.assert_fails("is not the text", *resume, "--text", self.write("other.txt", VERSE * 9))
        self.assert_fails("not empty", "export", "--checkpoint", self.out, "--out", self.out)
        self.assertEqual(results(self.out), log)
        self.assert_fails("loss is", *resume, "--steps", 3, "--rate", 1e38, ranks=2)
        self.assertEqual(manifest.read_bytes(), saved)
        manifest.write_bytes(saved[:100])
        self.assert_fails("manifest.json", *resume, ranks=2)

    def test_faults_are_named_once_and_leave_nothing(self):
        for message, text in (("no words", ""), ("too few for a sequence of 128", VERSE)):
            arguments = ("train", "--text", self.write("bad.txt", text), "--out", self.out)
            self.assert_fails(message, *arguments, ranks=2)
        self.assert_fails("data=3", *self.train("--mesh", "data=3"), ranks=2)
        config = self.write("config.json", '{"stesp": 3}')
        self.assert_fails("'stesp' is not an option", *self.train("--config", config), ranks=2)
        self.assertFalse(self.out.exists())

    def test_a_config_file_and_a_text_however_saved(self):
        self.output(*self.train("--steps", 2, "--query-layer"))
        self.text = self.write("windows.txt", "\ufeff" + (VERSE * 40).replace("\n", "\r\n\r\n"))
        config = '\ufeff{"steps": 2.0, // few\r\n "layers": 9, "query-layer": true}'
        other = self.folder / "other"
        self.output(*self.train("--config", self.write("config.json", config), out=other))
        self.assertEqual(results(other), results(self.out))


if __name__ == "__main__":
    unittest.main()
