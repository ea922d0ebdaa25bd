"""Times what `run`, `report` and `sweep` take besides the traffic, at three sizes. Needs root.

python benchmarks/run_overhead.py FOLDER [small] [usual] [tenfold]

A run's phases are read from its capture and from when its files were written. The sweep finds its
runs in place, as copies of that run's results, so its time is that of checking and reporting.
"""

import subprocess
import sys
import time
from pathlib import Path

from flowtruth import Dataset, Results
from flowtruth.sim.sweep.points import plan

SIZES = {  # seconds, Mbit/s, and runs in the sweep
    "small": (5, 2, 3),
    "usual": (10, 20, 100),
    "tenfold": (25, 80, 1000),
}


def timed(*arguments: object) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "flowtruth", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def time_run(folder: Path, seconds: int, megabits: int) -> str:
    began = time.time()
    changes = ["--set", f"duration={seconds}", "--set", f"topology.rate={megabits}Mbit"]
    whole = timed("run", "home_office", "--arms", "model", "--out", folder, *changes)
    flows = Dataset(folder / "model").flows()
    playing = flows["start_ns"].min() / 1e9
    analysed = (folder / "results.json").stat().st_mtime
    return (
        f"{flows['packets'].sum():,} packets: start-up {playing - began:.1f} s, "
        f"winding up and analysis {analysed - playing - seconds:.1f} s, "
        f"report {began + whole - analysed:.1f} s"
    )


def time_sweep(folder: Path, results: Results, runs: int) -> float:
    for point in plan("home_office", {}, range(runs), {"arms": "model"}, None):
        own = {"seed": point.seed, "scenario": point.scenario.model_dump(mode="json")}
        results.model_copy(update=own).save(folder / point.folder)
    return timed("sweep", "home_office", "--arms", "model", "--seeds", runs, "--out", folder)


def main(folder: Path, sizes: list[str]) -> None:
    for size in sizes or SIZES:
        seconds, megabits, runs = SIZES[size]
        run = folder / size
        print(f"{size}: run of {time_run(run, seconds, megabits)}")
        print(f"{size}: report {timed('report', run):.1f} s")
        swept = time_sweep(folder / f"{size}-sweep", Results.load(run), runs)
        print(f"{size}: sweep of {runs:,} stored runs {swept:.1f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
