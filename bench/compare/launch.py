"""Runs a benchmark or a peer in one of the measured settings, and reads its JSON line."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NETRUN = str(ROOT / "bench" / "netrun")
BENCH = str(ROOT / "build" / "bin" / "shardmesh-bench")

Result = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """Where a program runs: its name in the tables, and the command that launches it."""

    name: str
    launcher: tuple[str, ...]

    def output(self, *command: object) -> str:
        """Runs a command with one thread a rank, and returns what it prints."""
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        # These pin OpenBLAS to an older CPU's kernels, which would flatter us against its users.
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            environment.pop(name, None)
        # The tests turn off Open MPI's single-copy transfers, which its users would have.
        environment.pop("OMPI_MCA_btl_vader_single_copy_mechanism", None)
        words = [*self.launcher, *map(str, command)]
        done = subprocess.run(
            words, env=environment, cwd=ROOT, text=True, capture_output=True, timeout=1800
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def run(self, *command: object) -> Result:
        """The same, but returns the JSON object on the last line."""
        result: Result = json.loads(self.output(*command).splitlines()[-1])
        return result

    def ours(self, *arguments: object) -> Result:
        """Runs a subcommand of shardmesh-bench."""
        return self.run(BENCH, *arguments, "--json")

    def compiled_peer(self, name: str, *arguments: object) -> Result:
        """Runs a program that bench/peers/CMakeLists.txt builds."""
        return self.run(ROOT / "build" / "peers" / name, *arguments)

    def python_peer(self, name: str, *arguments: object) -> Result:
        """Runs the module bench/peers/NAME.py."""
        return self.run(sys.executable, "-m", f"bench.peers.{name}", *arguments)


def node(ranks: int = 2) -> Setting:
    return Setting("node", ("mpirun", "-np", str(ranks)))


def network(ranks: int = 2, rate: str = "1gbit") -> Setting:
    return Setting("network", (NETRUN, str(ranks), rate))


SERIAL = Setting("one process", ())


@functools.cache
def can_make_network() -> bool:
    if os.geteuid() != 0:
        return False
    return subprocess.run([NETRUN, "1", "1gbit", "true"], capture_output=True).returncode == 0


def settings(ranks: int = 2) -> list[Setting]:
    """The node, and the network where this user can make one."""
    return [node(ranks), network(ranks)] if can_make_network() else [node(ranks)]
