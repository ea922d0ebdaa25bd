"""The runs that make up a sweep, and how one is played here or on a worker."""

import fcntl
import itertools
import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from flowtruth.common.errors import FlowtruthError, RunError
from flowtruth.common.files import atomic
from flowtruth.sim.load import Source, load_scenario
from flowtruth.sim.results import Results, model_identity
from flowtruth.sim.resume import finished_run
from flowtruth.sim.run import run
from flowtruth.sim.scenario import Scenario

CORES_PER_RUN = 2
MOST_RUNS = 10_000
_LOCKS = Path("/run/flowtruth-sweeps")


@dataclass(frozen=True)
class Point:
    values: dict[str, object]
    seed: int
    scenario: Scenario
    model: tuple[str, bytes] | None  # its file's name and content

    @property
    def folder(self) -> Path:
        settings = (f"{key}={quote(str(value), safe='')}" for key, value in self.values.items())
        return Path("runs", *settings, f"seed={self.seed}")

    def found_in(self, out: Path) -> Results | None:
        """Its results, if they are whole. Another sweep's results in its place are an error."""
        model = self.model and model_identity(*self.model)
        return finished_run(out / self.folder, self.scenario, self.seed, model)


def plan(
    scenario: Source,
    vary: Mapping[str, Sequence[object]],
    seeds: Sequence[int],
    changes: Mapping[str, object],
    model: Path | None,
) -> list[Point]:
    """Every run is checked before any starts. Seed by seed, so a part of a sweep is balanced."""
    for key, values in vary.items():
        if not values or len(set(map(str, values))) < len(values):
            raise FlowtruthError(f"--vary {key}: give each value once, as in {key}=V1,V2")
    if not 0 < len(seeds) * math.prod(map(len, vary.values())) <= MOST_RUNS:
        raise FlowtruthError(f"a sweep has from 1 to {MOST_RUNS:,} runs; change --vary or --seeds")
    settings = [dict(zip(vary, row, strict=True)) for row in itertools.product(*vary.values())]
    carried = (model.name, model.read_bytes()) if model else None
    return [
        Point(values, seed, load_scenario(scenario, seed, {**changes, **values}), carried)
        for seed, values in itertools.product(seeds, settings)
    ]


def runs_at_once() -> int:
    return max(len(os.sched_getaffinity(0)) // CORES_PER_RUN, 1)


@contextmanager
def _cores() -> Iterator[None]:
    """Wait for a turn on this machine, whichever sweep or worker has the others."""
    _LOCKS.mkdir(mode=0o700, exist_ok=True)
    for slot in itertools.cycle(range(runs_at_once())):
        with (_LOCKS / str(slot)).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.1)
                continue
            yield
            return


def play(point: Point, out: Path) -> str | None:
    """Returns why the run failed, if it did."""
    with _cores(), tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, point.model[0]) if point.model else None
        if model and point.model:
            model.write_bytes(point.model[1])
        try:
            folder = out / point.folder
            run(point.scenario, folder, seed=point.seed, model=model, overwrite=True, report=False)
        except RunError as error:
            return str(error)
    return None


def play_remotely(point: Point) -> str | dict[str, bytes]:
    """On a worker: the run's files, or why it failed."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(scratch, point.folder)
        return play(point, Path(scratch)) or {
            str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }


def store(point: Point, files: Mapping[str, bytes], out: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(out / point.folder)  # an unfinished run
    with atomic(out / point.folder) as folder:
        for name, content in files.items():
            if not (folder / name).resolve().is_relative_to(folder):
                raise RunError(f"a worker sent a file for {name}, outside the run's folder")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
