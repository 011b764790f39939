"""Seeded input for the workloads, with the skew that real keys and words have."""

import itertools
import os
from collections.abc import Sequence
from random import Random
from typing import TypeVar

Item = TypeVar("Item")


def scaled(count: int) -> int:
    """WORKLOAD_DIVISOR shrinks the sort, python and sqlite workloads, for an emulated machine."""
    return count // int(os.environ.get("WORKLOAD_DIVISOR", 1))


def zipf(rng: Random, items: Sequence[Item], count: int) -> list[Item]:
    weights = itertools.accumulate(1 / rank for rank in range(1, len(items) + 1))
    return rng.choices(items, cum_weights=list(weights), k=count)


def vocabulary(rng: Random) -> list[str]:
    return ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 10))) for _ in range(20_000)]
