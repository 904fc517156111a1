"""GeMM over many shapes: never slower than psgemm, and `auto` near the best manual choice."""

from bench.compare import table
from bench.compare.launch import Setting, settings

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


def compare(setting: Setting, shape: tuple[int, int, int, str]) -> None:
    m, n, k, forms = shape
    peer = setting.compiled_peer("psgemm", *shape)["seconds"]
    rivals = () if shape == LARGEST else ("--rivals",)
    result = setting.ours("gemm", "--m", m, "--n", n, "--k", k, "--transpose", forms, *rivals)
    table.row(
        f"{m} x {n} x {k} {forms}" + (", on one rank" if "/" in result["mesh"] else ""),
        table.milliseconds(peer),
        table.milliseconds(result["seconds"]),
        table.at_least(peer / result["seconds"], 1),
        table.at_most(result["over_best_rival"], 1.1) if rivals else "not tried",
    )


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
        for shape in (*SHAPES, LARGEST):
            compare(setting, shape)
