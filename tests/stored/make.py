"""Writes the files of a new format version: python tests/stored/make.py DATASET FOLDER

Those of a released version are never made again: that they still open is what is tested.
"""

import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

from flowtruth import Dataset, classify, evaluate, read_flows, train
from flowtruth.flows.capture import Capture
from flowtruth.flows.dataset import CAPTURE, write_dataset
from flowtruth.flows.pcap_writer import PcapWriter

CLASSES, FLOWS, PACKETS = ("bulk", "transactional", "web"), 10, 16
# Each way of storing, and each class of ours that a model file may name but the large EFOA.
METHODS = (
    *("stream", "default", "forest", "forest+oversample", "acas", "grain", "c45+pcdd", "appr-part"),
    *("nbd", "nbk+correlation", "bayesnet", "nbtree", "ga-tree", "bayes-nn+correlation", "knn"),
    *("lda", "qda", "svm", "subflows-nb", "em", "autoclass", "kmeans", "dbscan", "semi-supervised"),
    *("first-packets", "one-way", "ports", "blinc", "byte-markov", "substring-graph"),
    "fingerprints",
)


def cut_down(source: Dataset, folder: Path) -> None:
    flows = source.flows().filter(pl.col("qos_class").is_in(CLASSES))
    flows = flows.group_by("qos_class").head(FLOWS).sort("flow_id")
    packets = source.packets().join(flows["flow_id", "qos_class"], "flow_id")
    numbers, at = packets.group_by("flow_id").head(PACKETS)["number"].to_numpy(), 0
    folder.mkdir(parents=True)
    with PcapWriter(folder / CAPTURE, snap_length=96) as writer:
        for frames in Capture(source.capture):
            writer.write(frames.select(np.isin(np.arange(at, at := at + len(frames)), numbers)))
    labels = flows.select("qos_class", "application", "service", "label_source")
    manifest = source.manifest.model_copy(update={"restart_at": [], "settings": {}, "versions": {}})
    write_dataset(folder, read_flows(folder / CAPTURE).with_columns(labels), manifest)


def make_models(methods: list[str]) -> None:
    services = Dataset("dataset").flows().with_columns(service="qos_class")
    special = {
        "default": {"label": "application", "packets": 10},
        "grain": {"label": "application,service", "data": services},
    }
    for method in methods:
        path = Path("models", f"{method}.model")
        train(**{"data": "dataset", "out": path, "method": method} | special.get(method, {}))
        answers = classify("dataset", path)["predicted", "confidence"]
        answers.write_csv(path.with_suffix(".csv"), float_precision=4)


if __name__ == "__main__":
    source, folder = Dataset(Path(sys.argv[1]).resolve()), Path(sys.argv[2])
    if not (folder / "dataset").exists():
        cut_down(source, folder / "dataset")
    with chdir(folder):
        make_models([m for m in METHODS if not Path("models", f"{m}.model").exists()])
        if not Path("evaluation").exists():
            evaluate("dataset", "evaluation", methods="c45,nbd+cfs", split="random", folds=2)
            for other in Path("evaluation").rglob("*"):
                if other.suffix in (".html", ".pdf", ".svg"):
                    other.unlink()
