"""DTensor's operations, with the cases and arguments of `shardmesh-bench ops`."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import loss_parallel
from torch.nn import functional as nn

from bench.peers.torch_job import DTYPES, median_seconds, process_group, report

Operation = Callable[..., Any]


class Operand(NamedTuple):
    shape: tuple[int, ...]
    split: int | None = None
    below: int = 0


def on_tiles(operation: Operation) -> Operation:
    """For what DTensor cannot split by the batch on a CPU: the plain kernel on each tile."""

    def run(*operands: DTensor) -> DTensor:
        tiles = [
            x.to_local(grad_placements=[Partial()] if x.placements[0].is_replicate() else None)
            for x in operands
        ]
        return DTensor.from_local(operation(*tiles), operands[0].device_mesh, [Shard(0)])

    return run


def attention(*operands: torch.Tensor) -> torch.Tensor:
    q, k, v = (x.transpose(1, 2) for x in operands)
    return nn.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return nn.cross_entropy(logits.flatten(0, 1), targets.flatten())


def cases(b: int, s: int, w: int) -> dict[str, tuple[list[Operand], Operation]]:
    depth = 64 if w % 64 == 0 else w
    x, by_width, vector = Operand((b, s, w), 0), Operand((b, s, w), 2), Operand((w,))
    heads = Operand((b, s, w // depth, depth), 0)

    def layer_norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return nn.layer_norm(x, (w,), gain, bias)

    return {
        "add": ([x, x], torch.add),
        "multiply, broadcast": ([x, vector], torch.mul),
        "x / (abs(y) + 1)": ([x, x], lambda x, y: x / (y.abs() + 1)),
        "exp": ([x], torch.exp),
        "relu": ([x], torch.relu),
        "gelu": ([x], lambda x: nn.gelu(x, approximate="tanh")),
        "sum": ([x], lambda x: x.sum((0, 1))),
        "mean": ([x], lambda x: x.mean(2)),
        "max": ([x], lambda x: x.amax(2)),
        "cumsum": ([x], on_tiles(lambda x: x.cumsum(2))),
        "top_k": ([x], on_tiles(lambda x: x.topk(min(8, w)).values)),
        "softmax": ([x], lambda x: x.softmax(2)),
        "softmax, split": ([by_width], lambda x: x.softmax(2)),
        "layer_norm": ([x, vector, vector], layer_norm),
        "layer_norm, split": ([by_width, vector, vector], layer_norm),
        "rms_norm": ([x, vector], lambda x, gain: nn.rms_norm(x, (w,), gain, 1e-5)),
        "reshape of a transpose": ([x], lambda x: x.transpose(1, 2).reshape(b, -1)),
        "slice": ([x], lambda x: x[:, :, : w // 2]),
        "concatenate": ([x, x], lambda x, y: torch.cat([x, y], 2)),
        "dropout": ([x], on_tiles(lambda x: nn.dropout(x, 0.1))),
        "embedding": (
            [Operand((8192, w)), Operand((b, s), 0, 8192)],
            lambda table, ids: nn.embedding(ids, table),
        ),
        "cross_entropy": ([x, Operand((b, s), 0, w)], cross_entropy),
        "cross_entropy, split": ([by_width, Operand((b, s), None, w)], cross_entropy),
        "linear": ([x, Operand((w, w)), vector], nn.linear),
        "linear, split weight": ([x, Operand((w, w), 0)], nn.linear),
        "einsum, batched": ([heads, heads], lambda q, k: torch.einsum("bqhd,bkhd->bhqk", q, k)),
        "attention": ([heads, heads, heads], on_tiles(attention)),
        "conv1d": (
            [Operand((b, w, s), 0), Operand((64, w, 3))],
            on_tiles(lambda x, taps: nn.conv1d(x, taps, padding=1)),
        ),
    }


def make(mesh: DeviceMesh, operand: Operand, dtype: torch.dtype) -> DTensor:
    placements = [Replicate() if operand.split is None else Shard(operand.split)]
    if operand.below:
        return distribute_tensor(torch.randint(operand.below, operand.shape), mesh, placements)
    whole = torch.rand(operand.shape, dtype=dtype) * 2 - 1
    return distribute_tensor(whole.requires_grad_(), mesh, placements)


def time_case(mesh: DeviceMesh, operands: list[DTensor], operation: Operation) -> dict[str, float]:
    """Each rank's own clock: gloo's barrier would be most of a short operation's time."""
    result = operation(*operands)
    placements = [Replicate() if result.placements[0].is_partial() else result.placements[0]]
    seed = distribute_tensor(torch.rand(result.shape, dtype=result.dtype), mesh, placements)
    parameters = [x for x in operands if x.requires_grad]
    forward, backward = [], []
    for _ in range(11):
        for x in parameters:
            x.grad = None
        del result
        dist.barrier()
        start = time.perf_counter()
        result = operation(*operands)
        forward.append(time.perf_counter() - start)
        dist.barrier()
        start = time.perf_counter()
        result.backward(seed)
        for x in parameters:
            assert isinstance(x.grad, DTensor)
            x.grad.redistribute(mesh, x.placements)
        backward.append(time.perf_counter() - start)
    return {"forward": statistics.median(forward[2:]), "backward": statistics.median(backward[2:])}


def overhead(mesh: DeviceMesh) -> float:
    x = make(mesh, Operand((4, 4), 0), torch.float32)

    def add_many() -> None:
        for _ in range(1000):
            torch.add(x, x)

    return median_seconds(add_many) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seq", type=int, default=256)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    options = parser.parse_args()
    with process_group():
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        times = {}
        for name, (operands, operation) in cases(options.batch, options.seq, options.width).items():
            tensors = [make(mesh, operand, DTYPES[options.dtype]) for operand in operands]
            with loss_parallel() if name == "cross_entropy, split" else contextlib.nullcontext():
                times[name] = time_case(mesh, tensors, operation)
        report(operations=times, overhead_seconds=overhead(mesh))


main()
