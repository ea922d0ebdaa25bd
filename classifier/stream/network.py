"""A small neural network: fitted by scikit-learn, and written as an ONNX graph."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from flowtruth.classifier.model_file import INPUT, OUTPUT
from flowtruth.classifier.stream.features import Rows

Layer = tuple[Rows, Rows]  # weights and biases

HIDDEN = (160, 96, 64)
LEARNING_RATES = (2e-3, 2e-3, 2e-3, 1e-3, 1e-3, 4e-4, 1e-4, 3e-5)  # one for each stage
SMALLEST_SPREAD = 0.25  # a feature that hardly varied in training must not be blown up later
WEIGHT_DECAY = 0.05
FEWEST_STEPS = 100  # in a stage


def fit_layers(
    rows: Rows, targets: NDArray[np.intp], seed: int, stage_done: Callable[[], None]
) -> list[Layer]:
    """Layers that take `rows` to one logit for each target. `rows` is overwritten."""
    centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows -= centre
    spread = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows)).clip(SMALLEST_SPREAD)
    rows /= spread
    batch = int(np.clip(len(rows) // 100, min(len(rows), 32), 512))
    network = MLPClassifier(
        HIDDEN,
        alpha=WEIGHT_DECAY,
        batch_size=batch,
        max_iter=-(-FEWEST_STEPS * batch // len(rows)),
        n_iter_no_change=10**9,
        warm_start=True,
        random_state=np.random.RandomState(seed),
    )
    for rate in LEARNING_RATES:
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            network.set_params(learning_rate_init=rate).fit(rows, targets)
        stage_done()
    layers = list(zip(network.coefs_, network.intercepts_, strict=True))
    weights, biases = layers[0]
    layers[0] = weights / spread[:, None], biases - (centre / spread) @ weights
    if len(network.classes_) == 2:  # scikit-learn keeps only the second class's logit
        weights, biases = layers[-1]
        layers[-1] = np.pad(weights, ((0, 0), (1, 0))), np.pad(biases, (1, 0))
    return layers


def as_onnx(layers: list[Layer], highest: Rows) -> bytes:
    """A feature stops at its `highest` in training, since a network cannot be trusted beyond."""
    flowing = "bounded"
    nodes = [helper.make_node("Min", [INPUT, "highest"], [flowing])]
    constants = [numpy_helper.from_array(highest, "highest")]
    for index, layer in enumerate(layers):
        names = [f"weights{index}", f"biases{index}"]
        for name, values in zip(names, layer, strict=True):
            flushed = np.where(np.abs(values) < 1e-12, 0, values)  # denormal numbers are slow
            constants.append(numpy_helper.from_array(flushed.astype(np.float32), name))
        nodes.append(helper.make_node("Gemm", [flowing, *names], [f"sums{index}"]))
        kind, flowing = ("Softmax", OUTPUT) if index == len(layers) - 1 else ("Relu", f"h{index}")
        nodes.append(helper.make_node(kind, [f"sums{index}"], [flowing]))
    graph = helper.make_graph(
        nodes,
        "stream",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [None, len(layers[0][0])])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [None, len(layers[-1][1])])],
        constants,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
