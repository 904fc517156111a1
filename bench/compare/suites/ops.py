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


def operations() -> None:
    runs = []
    for dtype, batch, seq, width in SHAPES:
        arguments = ["--dtype", dtype, "--batch", batch, "--seq", seq, "--width", width]
        runs.append((node().ours("ops", *arguments), node().python_peer("torch_ops", *arguments)))
    table.heading(
        "Operations: speed-up over DTensor, forward / backward, node",
        "Operation",
        *(f"{dtype} {list(shape)}" for dtype, *shape in SHAPES),
    )
    for name in runs[0][0]["operations"]:
        cells = (
            " / ".join(
                table.at_least(peer["operations"][name][way] / seconds, 1)
                for way, seconds in ours["operations"][name].items()
            )
            for ours, peer in runs
        )
        table.row(name, *cells)
    own, other = (result["overhead_seconds"] * 1e6 for result in runs[0])
    verdict = "under" if own < 3 else "which misses"
    print(
        f"\nA tiny operation takes {own:.2f} µs, {verdict} the target of 3; DTensor's {other:.0f}."
    )


def run() -> None:
    resharding()
    operations()
