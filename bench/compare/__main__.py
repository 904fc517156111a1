"""Times shardmesh beside its peers and prints the tables of docs/performance.md."""

import argparse
import importlib
import pkgutil

from bench.compare import suites
from bench.compare.launch import can_make_network


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(names)}; all by default")
    chosen = parser.parse_args().suite or names
    for name in set(chosen) - set(names):
        parser.error(f"unknown suite '{name}': expected one of {', '.join(names)}")
    if not can_make_network():
        print("The network rows are left out: making test hosts needs root.")
    for name in chosen:
        importlib.import_module(f"{suites.__name__}.{name}").run()


main()
