"""Markdown tables, printed a row at a time as the measurements come in."""


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns), flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def at_least(ratio: float, target: float) -> str:
    """A speed-up, with the target beside it if it falls short."""
    return f"{ratio:.2f}x" + ("" if ratio >= target else f" (misses {target:g}x)")


def at_most(ratio: float, target: float) -> str:
    """A slow-down, with the bound beside it if it is past it."""
    return f"{ratio:.2f}x" + ("" if ratio <= target else f" (misses {target:g}x)")


def comparison_heading(title: str) -> None:
    heading(title, "Case", "Peer", "Peer, ms", "shardmesh, ms", "Speed-up", "Target")


def comparison(case: str, peer_name: str, peer: float, ours: float, target: float) -> None:
    """A row under `comparison_heading`; `peer` and `ours` are seconds."""
    verdict = f"{target:g}x" + ("" if peer / ours >= target else ", missed")
    row(case, peer_name, milliseconds(peer), milliseconds(ours), f"{peer / ours:.2f}x", verdict)
