"""What the PyTorch peers share: gloo ranks under mpirun, their best settings, and the timing."""

import ctypes
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

DTYPES = {"f64": torch.float64, "f32": torch.float32, "bf16": torch.bfloat16}


def keep_freed_memory() -> None:
    """Without page faults PyTorch is 15 to 30% faster."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, 2**31 - 1)


@contextmanager
def process_group() -> Iterator[None]:
    torch.set_num_threads(1)
    keep_freed_memory()
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0" if os.environ.get("NETRUN") else "lo"
    dist.init_process_group(
        "gloo",
        init_method=f"file://{tempfile.gettempdir()}/torch-peer-{os.environ['PMIX_NAMESPACE']}",
        rank=int(os.environ["OMPI_COMM_WORLD_RANK"]),
        world_size=int(os.environ["OMPI_COMM_WORLD_SIZE"]),
    )
    yield
    dist.destroy_process_group()


def median_seconds(step: Callable[[], object], warmup: int = 2, runs: int = 5) -> float:
    """The median time of a call, barrier to barrier."""
    times = []
    for _ in range(warmup + runs):
        dist.barrier()
        start = time.perf_counter()
        step()
        dist.barrier()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warmup:])


def report(**fields: object) -> None:
    if dist.get_rank() == 0:
        print(json.dumps(fields))
