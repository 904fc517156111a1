"""Resharding and every tensor operation, beside PyTorch's DTensor."""

from bench.compare import table
from bench.compare.launch import node

MOVES = [("rows", "cols"), ("cols", "rows"), ("rows", "whole"), ("cols", "whole")]
SUMS = [("sum", "rows"), ("sum", "cols"), ("sum", "whole")]
SHAPES = [("f32", 8, 256, 768), ("bf16", 8, 256, 768), ("f32", 6, 37, 200)]


def resharding() -> None:
    table.comparison_heading("Resharding an f32 matrix, node")
    cases = [(4096, 4096, *move) for move in MOVES + SUMS] + [(301, 1001, "rows", "cols")]
    for rows, cols, source, target in cases:
        arguments = ["--rows", rows, "--cols", cols, "--from", source, "--to", target]
        peer = node().python_peer("torch_reshard", *arguments)["seconds"]
        ours = node().ours("reshard", *arguments)["seconds"]
        table.comparison(f"{rows} x {cols}, {source} to {target}", "DTensor", peer, ours, 3)


def operations(dtype: str, batch: int, seq: int, width: int) -> None:
    arguments = ["--dtype", dtype, "--batch", batch, "--seq", seq, "--width", width]
    peer = node().python_peer("torch_ops", *arguments)
    ours = node().ours("ops", *arguments)
    title = f"Operations on {dtype} [{batch}, {seq}, {width}] beside DTensor, node"
    table.heading(title, "Operation", "Forward, ms", "Speed-up", "Backward, ms", "Speed-up")
    for name, times in ours["operations"].items():
        cells = []
        for way, seconds in times.items():
            ratio = peer["operations"][name][way] / seconds
            cells += [table.milliseconds(seconds), table.at_least(ratio, 1)]
        table.row(name, *cells)
    own, other = ours["overhead_seconds"] * 1e6, peer["overhead_seconds"] * 1e6
    verdict = "under" if own < 3 else "which misses"
    print(
        f"\nA tiny operation takes {own:.2f} µs, {verdict} the target of 3; DTensor's {other:.0f}."
    )


def run() -> None:
    resharding()
    for shape in SHAPES:
        operations(*shape)
