"""The headline GeMM cases, beside ScaLAPACK and PyTorch."""

from bench.compare import table
from bench.compare.launch import Result, Setting, can_make_network, network, node, settings

SIZE = 4096
LINK_BYTES_PER_SECOND = 1e9 / 8


def ours(setting: Setting, *options: object) -> Result:
    return setting.ours("gemm", "--m", SIZE, "--n", SIZE, "--k", SIZE, *options)


def psgemm(setting: Setting) -> float:
    seconds: float = setting.compiled_peer("psgemm", SIZE, SIZE, SIZE)["seconds"]
    return seconds


def headline() -> None:
    table.comparison_heading(f"GeMM, {SIZE}³")
    for setting, f32_target, bf16_target in zip(settings(), (1.35, 1.9), (1.6, 3), strict=False):
        peer = psgemm(setting)
        table.comparison(
            f"f32, {setting.name}", "psgemm", peer, ours(setting)["seconds"], f32_target
        )
        peer = setting.python_peer("torch_gemm", SIZE, SIZE, SIZE, "bf16")["seconds"]
        seconds = ours(setting, "--dtype", "bf16")["seconds"]
        table.comparison(f"bf16, {setting.name}", "DTensor", peer, seconds, bf16_target)


def dataflows() -> None:
    table.heading(
        f"MeshSlice's dataflows, {SIZE}³ f32, network",
        "Stationary matrix",
        "Arithmetic, ms",
        "Wire, ms",
        "shardmesh, ms",
        "Over the longer (at most 1.25x)",
        "Work space, MB",
    )
    for dataflow, transpose in (("output", "nn"), ("left", "nt"), ("right", "tn")):
        # One rank's half of the product, with nothing to exchange.
        half = ("--m", SIZE // 2, "--n", SIZE, "--k", SIZE, "--transpose", transpose)
        arithmetic = node(1).ours("gemm", *half)["seconds"]
        result = ours(
            network(), "--algorithm", "meshslice", "--dataflow", dataflow, "--transpose", transpose
        )
        wire = result["bytes_sent"] / LINK_BYTES_PER_SECOND
        table.row(
            f"{dataflow} ({transpose})",
            *map(table.milliseconds, (arithmetic, wire, result["seconds"])),
            table.at_most(result["seconds"] / max(arithmetic, wire), 1.25),
            f"{result['workspace_bytes'] / 1e6:.0f}",
        )


def two_by_two() -> None:
    table.heading(
        f"A 2x2 mesh, {SIZE}³ f32, four hosts",
        "Algorithm",
        "ms",
        "Speed-up (MeshSlice: at least 1.5x)",
    )
    peer = psgemm(network(4))
    table.row("psgemm", table.milliseconds(peer), "")
    for algorithm in ("meshslice", "summa", "cannon", "wang", "collective"):
        seconds = ours(network(4), "--mesh", "2x2", "--algorithm", algorithm)["seconds"]
        target = 1.5 if algorithm == "meshslice" else 0
        table.row(algorithm, table.milliseconds(seconds), table.at_least(peer / seconds, target))


def run() -> None:
    headline()
    if can_make_network():
        dataflows()
        two_by_two()
