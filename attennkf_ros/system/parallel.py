"""Independent jobs on every core, with a progress bar."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

Result = TypeVar("Result")


def parallel_map(function: Callable[[Any], Result], jobs: Sequence[Any], label: str) -> list[Result]:
    workers = min(int(os.environ.get("ATTENNKF_JOBS") or os.cpu_count() or 1), len(jobs))
    if workers <= 1 or multiprocessing.parent_process():
        return [function(job) for job in tqdm(jobs, label, disable=None)]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(tqdm(pool.map(function, jobs), label, total=len(jobs), disable=None))
