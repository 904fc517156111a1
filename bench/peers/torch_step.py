"""GPT-2 under PyTorch's DistributedDataParallel: the job of `shardmesh-bench step`."""

import argparse
import resource

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

from bench.peers.torch_job import median_seconds, process_group, report


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        result: torch.Tensor = x + self.feed_forward(x)
        return result


class Decoder(nn.Module):
    def __init__(self, job: argparse.Namespace) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(job.vocab, job.model))
        self.positions = nn.Parameter(0.02 * torch.randn(job.seq, job.model))
        blocks = [Block(job.model, job.heads) for _ in range(job.layers)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(job.model))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        last = self.body(functional.embedding(tokens[:, :-1], self.words) + self.positions)
        logits = functional.linear(last, self.words)
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def measure(job: argparse.Namespace) -> None:
    model = nn.parallel.DistributedDataParallel(Decoder(job), gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    tokens = torch.randint(job.vocab, (job.batch // dist.get_world_size(), job.seq + 1))

    def step() -> None:
        with torch.autocast("cpu", enabled=job.dtype == "bf16"):
            loss = model(tokens)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    seconds = median_seconds(step)
    report(seconds=seconds, peak_bytes=1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("layers", "model", "heads", "seq", "batch", "vocab"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--dtype", choices=["f32", "bf16"], required=True)
    with process_group():
        measure(parser.parse_args())


if __name__ == "__main__":
    main()
