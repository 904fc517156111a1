"""DTensor's redistribute, with the arguments of `shardmesh-bench reshard`."""

import argparse

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Placement, Replicate, Shard, distribute_tensor

from bench.peers.torch_job import DTYPES, median_seconds, process_group, report

LAYOUTS: dict[str, Placement] = {
    "rows": Shard(0),
    "cols": Shard(1),
    "whole": Replicate(),
    "sum": Partial(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--cols", type=int, default=4096)
    parser.add_argument("--from", dest="source", choices=LAYOUTS, default="rows")
    parser.add_argument("--to", dest="target", choices=LAYOUTS, default="cols")
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    options = parser.parse_args()
    with process_group():
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        whole = (torch.arange(options.rows * options.cols) % 251).to(DTYPES[options.dtype])
        whole = whole.view(options.rows, options.cols)
        source = distribute_tensor(whole, mesh, [LAYOUTS[options.source]])
        target = [LAYOUTS[options.target]]
        seconds = median_seconds(lambda: source.redistribute(mesh, target).to_local())
        torch.testing.assert_close(source.redistribute(mesh, target).full_tensor(), whole)
        report(seconds=seconds)


main()
