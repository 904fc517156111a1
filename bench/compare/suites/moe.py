"""The expert layer, forward and backward, beside PyTorch; and how it grows."""

from bench.compare import table
from bench.compare.launch import ROOT, can_make_network, network, node

PLOT = "build/moe-experts.svg"


def options(
    tokens: int = 2048,
    model: int = 512,
    hidden: int = 1024,
    experts: int = 16,
    router: str = "uniform",
) -> list[object]:
    sizes = ["--tokens", tokens, "--model", model, "--hidden", hidden, "--experts", experts]
    return [*sizes, "--router", router, "--dtype", "bf16"]


def against_pytorch() -> None:
    table.comparison_heading("Experts in bf16; 2048 tokens a rank and width 512 unless stated")
    cases = [
        ("hidden 1024, 16 experts", node(), options(), 1.4),
        ("hidden 1024, 16 experts", network(), options(), 2),
        ("hidden 256, 128 experts", node(), options(hidden=256, experts=128), 2.2),
        ("hidden 1024, 16 experts, skewed router", node(), options(router="skewed"), 1),
        ("100 tokens, width 200, hidden 300, 6 experts", node(), options(100, 200, 300, 6), 1),
        ("5000 tokens, width 768, hidden 2000, 2 experts", node(), options(5000, 768, 2000, 2), 1),
    ]
    for case, setting, arguments, target in cases:
        if setting == network() and not can_make_network():
            continue
        peer = setting.python_peer("torch_moe", *arguments)["seconds"]
        ours = setting.ours("moe", *arguments)["seconds"]
        table.comparison(f"{case}, {setting.name}", "PyTorch, index dispatch", peer, ours, target)


def against_tokens() -> None:
    title = "Experts against tokens: hidden 1024, 16 experts, node"
    table.heading(title, "Tokens a rank", "ms", "Time a token", "Work space, MB", "Memory a token")
    results = {tokens: node().ours("moe", *options(tokens)) for tokens in (2048, 8192, 20480)}
    for tokens, result in results.items():
        time, memory = (
            table.at_most(result[field] / tokens / (results[2048][field] / 2048), 1.15)
            for field in ("seconds", "work_bytes")
        )
        megabytes = f"{result['work_bytes'] / 1e6:.0f}"
        table.row(tokens, table.milliseconds(result["seconds"]), time, megabytes, memory)


def against_experts() -> None:
    result = node().ours("moe", *options(hidden=256, experts=2048), "--plot", ROOT / PLOT)
    points = result["milliseconds_by_experts"]
    title = f"Step time against experts: hidden 256, node (drawn in {PLOT})"
    table.heading(title, "Experts", *(f"{experts:.0f}" for experts, _ in points))
    table.row("ms", *(table.milliseconds(time / 1e3) for _, time in points))


def run() -> None:
    against_pytorch()
    against_tokens()
    against_experts()
