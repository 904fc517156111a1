"""Gradient sums, against MPI_Allreduce and PyTorch's top-k."""

from bench.compare import table
from bench.compare.launch import ROOT, Result, Setting, node, settings

COUNT = 25_000_000
DENSITY = 0.01
TARGETS = {
    "node": {"dense": 3, "unbiased": 1.5},
    "network": {"dense": 0.99, "bf16": 1.9, "unbiased": 30},
}
# Open MPI's own choice, its recursive doubling and its ring.
MPI_ALGORITHMS = (0, 3, 4)


def ours(setting: Setting, method: str, count: int = COUNT, density: float = DENSITY) -> Result:
    return setting.ours("allreduce", "--count", count, "--method", method, "--density", density)


def best_mpi_seconds(setting: Setting) -> float:
    return min(
        float(
            setting.run(
                "env",
                "OMPI_MCA_coll_tuned_use_dynamic_rules=1",
                f"OMPI_MCA_coll_tuned_allreduce_algorithm={algorithm}",
                ROOT / "build" / "peers" / "mpi_allreduce",
                COUNT,
            )["seconds"]
        )
        for algorithm in MPI_ALGORITHMS
    )


def compare_methods(setting: Setting) -> None:
    peer = best_mpi_seconds(setting)
    for method, target in TARGETS[setting.name].items():
        seconds = ours(setting, method)["seconds"]
        table.comparison(f"{method}, {setting.name}", "MPI_Allreduce", peer, seconds, target)
    peer = setting.python_peer("torch_topk", COUNT, DENSITY)["seconds"]
    table.comparison(f"topk, {setting.name}", "PyTorch", peer, ours(setting, "topk")["seconds"], 12)


def compare_length(setting: Setting, count: int) -> None:
    # A short sum's time doubles when the system moves the two ranks to distant cores.
    runs = range(3 if count <= 10**6 else 1)
    pairs = [
        (setting.compiled_peer("mpi_allreduce", count), ours(setting, "dense", count)) for _ in runs
    ]
    peer, seconds = (min(result["seconds"] for result in side) for side in zip(*pairs, strict=True))
    ratio = table.at_most(seconds / peer, round(max(1.1, 1 + 2e-6 / peer), 2))
    table.row(
        setting.name, f"{count:,}", table.milliseconds(peer), table.milliseconds(seconds), ratio
    )


def count_bytes() -> None:
    cases = [("bf16", 1), ("unbiased", 0.01), ("topk", 0.01), ("unbiased", 0.25), ("topk", 0.25)]
    names = [name + (f" {density:.0%}" if density < 1 else "") for name, density in cases]
    table.heading("Bytes that a rank sends, for a million floats", "Ranks", "dense", *names)
    for ranks in (2, 4, 8, 16):
        dense, *others = (
            ours(node(ranks), method, 1_000_000, density)["bytes_sent"]
            for method, density in [("dense", 1), *cases]
        )
        cells = (f"{sent:,}, {table.at_least(dense / sent, 1)} fewer" for sent in others)
        table.row(ranks, f"{dense:,}", *cells)


def run() -> None:
    table.comparison_heading("The sum of 25 million floats over 2 ranks; sparse methods send 1%")
    for setting in settings():
        compare_methods(setting)
    fewer = 4 * COUNT / ours(node(), "unbiased")["bytes_sent"]
    print(f"\nThere `unbiased` sends {table.at_least(fewer, 150)} fewer bytes than `dense`.")

    columns = ("Setting", "Floats", "MPI_Allreduce, ms", "shardmesh, ms", "Ratio of times")
    table.heading("The dense sum by length, 2 ranks", *columns)
    for setting in settings():
        for power in range(9):
            compare_length(setting, 10**power)
    count_bytes()
