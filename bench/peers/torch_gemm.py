"""PyTorch's DTensor matmul at its best split. Usage: torch_gemm M N K DTYPE."""

import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

from bench.peers.torch_job import DTYPES, median_seconds, process_group, report


def seconds(m: int, n: int, k: int, dtype: torch.dtype, dim: int) -> float:
    """With all three matrices split along `dim`, which is the P x 1 or the 1 x P mesh."""
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    a, b = (
        distribute_tensor(torch.rand(shape, dtype=dtype), mesh, [Shard(dim)], src_data_rank=None)
        for shape in ((m, k), (k, n))
    )
    return median_seconds(lambda: (a @ b).redistribute(placements=[Shard(dim)]).to_local(), 1)


if __name__ == "__main__":
    with process_group():
        m, n, k = map(int, sys.argv[1:4])
        report(seconds=min(seconds(m, n, k, DTYPES[sys.argv[4]], dim) for dim in (0, 1)))
