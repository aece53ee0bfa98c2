"""Times each job beside its fastest peer, on shapes drawn from seeds. Run by benchmarks/run.

A fixed list of shapes soon becomes the list that the kernels are tuned on. A new seed has not.
"""

import argparse
import os
import re
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import numpy as np
import torch
from drawn_jobs import JOBS, Race
from timing import best_times

import npuref


@dataclass
class Result:
    # The peer's time over npuref's, both on one thread.
    speed: float
    # npuref's time on one thread over that on two.
    second_thread: float


def run(race: Race) -> Result:
    times = best_times(
        {"peer": race.peer, "one": partial(race.ours, 1), "two": partial(race.ours, 2)}
    )
    return Result(speed=times["peer"] / times["one"], second_thread=times["one"] / times["two"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--jobs", default="", help="a pattern for the names of the jobs to run")
    arguments = parser.parse_args()
    # The target holds for the whole process.
    npuref.run("info", target=os.environ.get("NPUREF_BENCHMARK_TARGET"))
    torch.set_num_threads(1)

    table = ["| job | peer | rows | mean | worst | a second thread |", "|---" * 6 + "|"]
    for job in JOBS:
        if not re.search(arguments.jobs, job.name):
            continue
        results = []
        for seed in arguments.seeds:
            for race in job.draw(np.random.default_rng(seed)):
                result = run(race)
                print(f"{result.speed:6.2f} {result.second_thread:5.2f}  {job.name}: {race.name}")
                results.append(result)
        speeds = [result.speed for result in results]
        gain = geometric_mean(result.second_thread for result in results)
        figures = " | ".join(f"{x:.2f}" for x in (geometric_mean(speeds), min(speeds), gain))
        table.append(f"| {job.name} | {job.peer} | {len(results)} | {figures} |")
    print("\n".join(table))


if __name__ == "__main__":
    main()
