"""Run a command, and count the images that some networks get.

    python counted.py COUNTS.json MODULE:CLASS.METHOD,... ARGUMENT...

It imports nothing from `benchmarks`, so that it can run an earlier release too.
"""

import gc
import json
import pkgutil
import sys
from pathlib import Path
from typing import Any


def count_calls(name: str, sizes: list[int]) -> None:
    """Note the size of each batch that a method gets. Threads may append to a list."""
    owner_name, _, method = name.rpartition(".")
    owner = pkgutil.resolve_name(owner_name)
    original = getattr(owner, method)

    def counted(self: object, batch: Any, *others: Any) -> Any:
        sizes.append(len(batch))
        return original(self, batch, *others)

    setattr(owner, method, counted)


def main() -> None:
    file, names, *arguments = sys.argv[1:]
    gc.set_threshold(500_000)  # as the command does before it imports torch
    sizes: dict[str, list[int]] = {name: [] for name in names.split(",")}
    for name, own in sizes.items():
        count_calls(name, own)
    try:
        pkgutil.resolve_name("gen_testing.cli:main")(arguments)
    finally:
        Path(file).write_text(json.dumps({name: sum(own) for name, own in sizes.items()}))


if __name__ == "__main__":
    main()
