"""A transformer's training step beside PyTorch DDP: time, meshes and memory."""

from bench.compare import table
from bench.compare.launch import Result, Setting, can_make_network, network, node

SIZES = ("--layers", "--model", "--heads", "--seq", "--batch", "--vocab")
SMALL = (6, 384, 6, 256, 16, 8192)
LARGE = (12, 768, 12, 256, 4, 30522)
TINY = (2, 96, 3, 50, 6, 1000)
LONG = (3, 320, 5, 1500, 2, 5003)

Sizes = tuple[int, ...]


def options(sizes: Sizes) -> list[object]:
    return [
        word for pair in [*zip(SIZES, sizes, strict=True), ("--dtype", "bf16")] for word in pair
    ]


def name(sizes: Sizes) -> str:
    return "{0} layers, width {1}, {4}x{3} tokens, vocabulary {5}".format(*sizes)


def ours(setting: Setting, sizes: Sizes, mesh: str) -> Result:
    return setting.ours("step", *options(sizes), "--mesh", mesh)


def compare(setting: Setting, sizes: Sizes, target: float) -> Result:
    peer = setting.python_peer("torch_step", *options(sizes))
    result = setting.ours("step", *options(sizes))
    case = f"{name(sizes)}, {setting.name}, {result['mesh']}"
    table.comparison(case, "PyTorch DDP", peer["seconds"], result["seconds"], target)
    return peer


def against_meshes() -> None:
    table.heading("Training step on each mesh, node", "Model", "data=2, ms", "x=2", "y=2")
    for sizes in (SMALL, LARGE):
        data, *others = (ours(node(), sizes, mesh)["seconds"] for mesh in ("data=2", "x=2", "y=2"))
        ratios = (table.at_most(seconds / data, 1.15) for seconds in others)
        table.row(name(sizes), table.milliseconds(data), *ratios)


def memory(peer: Result) -> None:
    table.heading(f"Peak memory a rank: {name(LARGE)}", "Case", "MB", "Beside", "MB", "Share")
    cases = [
        (ours(node(), LARGE, "data=2"), "PyTorch DDP", peer, 1),
        (ours(node(4), LARGE, "x=2,y=2"), "one rank", ours(node(1), LARGE, "data=1"), 0.35),
    ]
    for result, other_name, other, bound in cases:
        mine, theirs = result["peak_bytes"] / 1e6, other["peak_bytes"] / 1e6
        share = table.at_most(mine / theirs, bound)
        table.row(result["mesh"], f"{mine:.0f}", other_name, f"{theirs:.0f}", share)


def run() -> None:
    table.comparison_heading("Training step in bf16, on the mesh that the cost model picks")
    compare(node(), SMALL, 1.6)
    peer = compare(node(), LARGE, 1.6)
    compare(node(), TINY, 1)
    compare(node(), LONG, 1)
    if can_make_network():
        compare(network(), SMALL, 1)
        compare(network(), LARGE, 3)
    against_meshes()
    memory(peer)
