"""A top-2 expert layer in PyTorch with index dispatch: the job of `shardmesh-bench moe`."""

import argparse
import math
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.nn.functional import one_hot

from bench.peers.torch_job import DTYPES, median_seconds, process_group, report


def all_to_all(rows: torch.Tensor) -> torch.Tensor:
    received = rows.new_empty(rows.shape)
    dist.all_to_all_single(received, rows.contiguous())
    return received


class Exchange(torch.autograd.Function):
    """An all-to-all of equal parts, which is its own transpose."""

    @staticmethod
    def forward(_context: object, rows: torch.Tensor) -> torch.Tensor:
        return all_to_all(rows)

    @staticmethod
    def backward(_context: object, *gradients: torch.Tensor) -> torch.Tensor:
        return all_to_all(gradients[0])


exchange: Callable[[torch.Tensor], torch.Tensor] = Exchange.apply


class Layer:
    def __init__(self, job: argparse.Namespace) -> None:
        self.ranks = dist.get_world_size()
        self.experts: int = job.experts
        self.held = self.experts // self.ranks
        self.capacity = math.ceil(2 * job.tokens / self.experts)
        self.dtype = DTYPES[job.dtype]
        torch.manual_seed(0)
        self.router = 0.02 * torch.randn(job.model, self.experts)
        torch.manual_seed(1 + dist.get_rank())
        self.tokens = torch.randn(job.tokens, job.model)
        self.w_in = 0.02 * torch.randn(self.held, job.model, job.hidden)
        self.w_out = 0.02 * torch.randn(self.held, job.hidden, job.model)
        if job.router == "skewed":
            self.tokens[:, 0] = 1
            self.router[0] = -torch.arange(1, self.experts + 1).log() / 2
        self.leaves = [
            t.requires_grad_() for t in (self.tokens, self.router, self.w_in, self.w_out)
        ]

    def route(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The token, the slot among all experts' slots, and the weight of each kept route."""
        weight, expert = (self.tokens @ self.router).softmax(-1).topk(2)
        weight = (weight / weight.sum(-1, keepdim=True)).T.flatten()
        expert = expert.T.flatten()
        place = one_hot(expert, self.experts).cumsum(0).gather(1, expert[:, None])[:, 0] - 1
        kept = place < self.capacity
        token = torch.arange(len(self.tokens)).repeat(2)
        return token[kept], (expert * self.capacity + place)[kept], weight[kept]

    def forward(self) -> torch.Tensor:
        token, slot, weight = self.route()
        model = self.tokens.shape[1]
        with torch.autocast("cpu", enabled=self.dtype == torch.bfloat16):
            rows = self.tokens.to(self.dtype).index_select(0, token)
            slots = rows.new_zeros(self.experts * self.capacity, model).index_copy(0, slot, rows)
            inputs = exchange(slots).view(self.ranks, self.held, self.capacity, model)
            hidden = torch.bmm(inputs.transpose(0, 1).flatten(1, 2), self.w_in).relu()
            outputs = torch.bmm(hidden, self.w_out).view(self.held, self.ranks, -1, model)
            returned = exchange(outputs.transpose(0, 1).reshape(-1, model))
            terms = returned.index_select(0, slot) * weight[:, None]
            return torch.zeros_like(self.tokens).index_add(0, token, terms)

    def step(self) -> None:
        for leaf in self.leaves:
            leaf.grad = None
        outputs = self.forward()
        torch.autograd.backward(outputs, outputs.detach())
        dist.all_reduce(self.router.grad)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for size in ("tokens", "model", "hidden", "experts"):
        parser.add_argument(f"--{size}", type=int, required=True)
    parser.add_argument("--dtype", choices=("f32", "bf16"), default="f32")
    parser.add_argument("--router", choices=("uniform", "skewed"), default="uniform")
    job = parser.parse_args()
    with process_group():
        if job.experts % dist.get_world_size() != 0:
            parser.error("the experts must divide among the ranks")
        report(seconds=median_seconds(Layer(job).step))


main()
