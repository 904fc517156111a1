"""shardmesh-lm against PyTorch and transformers. `./run test-peers` runs it."""

import json
import unittest

import numpy as np
import torch
from huggingface_hub import snapshot_download
from program import ProgramTest, read_log
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

BATCH, LENGTH, STEPS = 4, 9, 20
SENTENCE = [464, 3139, 286, 4881, 318, 6342, 11, 290, 262, 3139, 286, 4486, 318]


def train_in_pytorch(model, tokens, optimizer_class, **options):
    """Each step's loss and gradient norm."""
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = optimizer_class(groups, **options)
    warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min(1, (done + 1) / 5))
    record = []
    for _ in range(STEPS):
        logits = model(tokens[:-1].view(BATCH, LENGTH)).logits
        loss = functional.cross_entropy(logits.flatten(0, 1), tokens[1:])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        record.append((loss.item(), norm.item()))
        optimizer.step()
        optimizer.zero_grad()
        warmup.step()
    return record


class Peers(ProgramTest):
    def token_file(self, ids):
        np.save(self.folder / "ids.npy", np.asarray(ids))
        return self.folder / "ids.npy"

    def assert_same_logits(self, ours, theirs, ids, *options, ranks=0):
        arguments = ("--text", self.token_file(ids), "--logits", self.folder / "logits.npy")
        printed = self.output(
            "eval", "--checkpoint", ours, *arguments, "--json", *options, ranks=ranks
        )
        with torch.no_grad():
            expected = theirs(torch.tensor([ids]), labels=torch.tensor([ids]))
        logits = np.load(self.folder / "logits.npy")
        np.testing.assert_allclose(logits, expected.logits, rtol=0, atol=1e-3, equal_nan=False)
        self.assertAlmostEqual(json.loads(printed)["loss"], expected.loss.item(), places=4)

    def check_training(self, name, optimizer_class, **options):
        torch.manual_seed(0)
        sizes = {"vocab_size": 31, "n_positions": 12, "n_embd": 24, "n_layer": 2, "n_head": 3}
        model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval()
        model.save_pretrained(self.folder / "start")
        # Two tokens are held out, and the rest are exactly one batch, which every step then takes.
        tokens = torch.randint(31, (BATCH * LENGTH + 3,))
        expected = train_in_pytorch(model, tokens[:-2], optimizer_class, lr=0.01, **options)
        arguments = ["--init", self.folder / "start", "--text", self.token_file(tokens)]
        arguments += ["--batch", BATCH, "--seq", LENGTH, "--steps", STEPS, "--optimizer", name]
        arguments += ["--rate", 0.01, "--warmup", 5, "--decay", "none"]
        for ranks, mesh in ((1, "data=1"), (3, "data=3"), (4, "x=2,y=2")):
            run = self.folder / mesh
            self.output("train", *arguments, "--mesh", mesh, "--out", run, ranks=ranks)
            record = [(entry["loss"], entry["grad_norm"]) for entry in read_log(run)]
            np.testing.assert_allclose(record, expected, rtol=0, atol=1e-3, equal_nan=False)

    def test_adamw_takes_the_steps_of_pytorch(self):
        self.check_training("adamw", torch.optim.AdamW, betas=(0.9, 0.95))

    def test_adafactor_takes_the_steps_of_pytorch(self):
        self.check_training("adafactor", torch.optim.Adafactor, eps=(1e-15, 1e-3))

    def test_the_real_gpt2_on_a_2x2_mesh(self):
        files = ["config.json", "model.safetensors"]
        folder = snapshot_download("openai-community/gpt2", allow_patterns=files)
        model = AutoModelForCausalLM.from_pretrained(folder)
        self.assert_same_logits(folder, model, SENTENCE, "--mesh", "x=2,y=2", ranks=4)
        expected = model.generate(torch.tensor([SENTENCE]), max_new_tokens=8, do_sample=False)
        prompt = ("--ids", ",".join(map(str, SENTENCE)), "--tokens", 8, "--temperature", 0)
        printed = self.output("generate", "--checkpoint", folder, *prompt, ranks=2)
        self.assertEqual([int(word) for word in printed.split(",")], expected[0].tolist())

    def test_transformers_loads_an_export(self):
        line = "Où est the Fox? The fox is here.\n"
        text, run, exported = self.write("t.txt", line * 50), self.folder / "r", self.folder / "e"
        sizes = ("--layers", 2, "--model", 24, "--heads", 3, "--seq", 16, "--steps", 20)
        self.output("train", "--text", text, "--out", run, *sizes, "--cased", ranks=2)
        self.output("export", "--checkpoint", run, "--out", exported)
        model, faults = AutoModelForCausalLM.from_pretrained(exported, output_loading_info=True)
        self.assertFalse(any(faults.values()), faults)
        ids = AutoTokenizer.from_pretrained(exported).encode(line, add_special_tokens=False)
        self.assertEqual(ids, np.load(run / "tokens.npy")[: len(ids)].tolist())
        self.assert_same_logits(run, model, ids)


if __name__ == "__main__":
    unittest.main()
