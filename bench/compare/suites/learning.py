"""Validation loss on Shakespeare: for each kind of model, and for each way to send gradients."""

import json
import os
import tempfile
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.compare import table
from bench.compare.launch import ROOT, Result, Setting, can_make_network, network, node

LM = ROOT / "build" / "bin" / "shardmesh-lm"
PLOT = "build/shakespeare.svg"
STEPS = 500
COMMON = (
    f"--vocab-size 2048 --layers 4 --model 128 --heads 4 --seq 64 --batch 16 --rate 0.002 "
    f"--steps {STEPS} --eval-every 50 --mesh data=2"
)
MODELS = {"dense": "", "8 experts": "--experts 8", "query layer": "--query-layer"}
METHODS = {
    "dense": "",
    "bf16": "--compress bf16",
    "topk 1%": "--compress topk --density 0.01",
    "unbiased 1%": "--compress unbiased --density 0.01",
    "unbiased 10%": "--compress unbiased --density 0.1",
    "uniform 10%": "--compress uniform --density 0.1",
}

Curves = dict[str, list[Result]]


def train(setting: Setting, text: Path, options: str) -> list[Result]:
    """The entries of the log that have a validation loss."""
    with tempfile.TemporaryDirectory() as out:
        setting.output(LM, "train", "--text", text, "--out", out, *f"{COMMON} {options}".split())
        entries = map(json.loads, Path(out, "log.jsonl").read_text().splitlines())
        return [entry for entry in entries if "validation_loss" in entry]


def tabulate(title: str, curves: Curves) -> None:
    table.heading(title, "Run", "Validation loss", "Seconds in steps", "MB sent a step")
    for name, entries in curves.items():
        last = entries[-1]
        megabytes = f"{last['bytes_sent'] / 1e6:.2f}"
        table.row(name, f"{last['validation_loss']:.3f}", f"{last['seconds']:.1f}", megabytes)


def draw(models: Curves, methods: Curves, where: str) -> None:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    panels = [
        ("Models", "step", models),
        ("Gradient compression", "step", methods),
        (f"The same against time, {where}", "seconds", methods),
    ]
    for axes, (title, key, curves) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        for name, entries in curves.items():
            axes.plot(
                [e[key] for e in entries], [e["validation_loss"] for e in entries], label=name
            )
        axes.set(title=title, xlabel=key)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small", loc="upper right", ncols=2)
    figure.axes[0].margins(y=0.2)
    figure.axes[0].set_ylabel("validation loss, nats a token")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        figure.savefig(ROOT / PLOT, metadata={"Date": None})


def run() -> None:
    data = os.environ.get("SHARDMESH_TEST_DATA")
    if not data:
        print(
            "\nThe suite learning is skipped: SHARDMESH_TEST_DATA is unset (see docs/training.md)."
        )
        return
    text = Path(data).resolve() / "tinyshakespeare" / "input.txt"
    setting = network() if can_make_network() else node()
    models = {name: train(node(), text, options) for name, options in MODELS.items()}
    methods = {name: train(setting, text, options) for name, options in METHODS.items()}
    tabulate(f"Models after {STEPS} steps on Shakespeare, node (drawn in {PLOT})", models)
    tabulate(f"Gradient compression after {STEPS} steps, {setting.name}", methods)
    draw(models, methods, setting.name)
