"""GeMM over many shapes: never slower than psgemm, and `auto` near the best manual choice."""

from bench.compare import table
from bench.compare.launch import settings

# M, N, K and how A and B are stored.
SHAPES = (
    (64, 64, 64, "nn"),
    (256, 256, 256, "nt"),
    (1024, 1024, 1024, "tt"),
    (1001, 777, 1313, "tn"),
    (2048, 3072, 768, "nn"),
    (2048, 768, 3072, "nt"),
    (768, 3072, 2048, "tn"),
    (256, 4096, 4096, "nn"),
    (4096, 64, 4096, "nt"),
    (64, 64, 200_000, "nn"),
)
LARGEST = (8192, 8192, 8192, "nn")


def run() -> None:
    for setting in settings():
        table.heading(
            f"GeMM shapes, f32, {setting.name}",
            "M x N x K",
            "psgemm, ms",
            "auto, ms",
            "Speed-up (at least 1x)",
            "Over the best manual choice (at most 1.1x)",
        )
        for m, n, k, forms in (*SHAPES, LARGEST):
            command = ("gemm", "--m", m, "--n", n, "--k", k, "--transpose", forms)
            peer = setting.compiled_peer("psgemm", m, n, k, forms)["seconds"]
            rivals = () if (m, n, k, forms) == LARGEST else ("--rivals",)
            result = setting.ours(*command, *rivals)
            seconds = result["seconds"]
            table.row(
                f"{m} x {n} x {k} {forms}" + (", on one rank" if "/" in result["mesh"] else ""),
                table.milliseconds(peer),
                table.milliseconds(seconds),
                table.at_least(peer / seconds, 1),
                table.at_most(result["over_best_rival"], 1.1) if rivals else "not tried",
            )
