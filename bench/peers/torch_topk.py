"""Top-k with error feedback in PyTorch. usage: torch_topk COUNT DENSITY"""

import sys

import torch
import torch.distributed as dist

from bench.peers.torch_job import median_seconds, process_group, report


def time_top_k(count: int, k: int) -> float:
    gradient, residual, result = torch.randn(count), torch.zeros(count), torch.empty(count)
    all_indices = torch.empty(k * dist.get_world_size(), dtype=torch.int32)
    all_values = torch.empty(k * dist.get_world_size())

    def step() -> None:
        residual.add_(gradient)
        indices = residual.abs().topk(k, sorted=False).indices
        dist.all_gather_into_tensor(all_indices, indices.int())
        dist.all_gather_into_tensor(all_values, residual[indices])
        residual[indices] = 0
        result.zero_().index_add_(0, all_indices, all_values)

    return median_seconds(step)


with process_group():
    length = int(sys.argv[1])
    report(seconds=time_top_k(length, round(length * float(sys.argv[2]))))
