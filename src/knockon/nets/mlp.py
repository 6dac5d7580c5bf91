"""The ReLU network, on NumPy and JAX arrays alike, so that a saved policy can act without JAX."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Params = dict[str, Any]
Activation = Callable[[Any], Any]


def layer(name: str, inputs: int, outputs: int, copies: int, gain: float, rng: np.random.Generator) -> Params:
    """Weights N(0, gain²/inputs), as in LeCun et al. (1998), for `copies` networks stacked on the first
    axis."""
    weight = rng.normal(0, gain / np.sqrt(max(inputs, 1)), (copies, inputs, outputs))
    bias = rng.normal(0, 0.3 * gain, (copies, outputs))
    return {f"{name}.weight": weight.astype(np.float32), f"{name}.bias": bias.astype(np.float32)}


def initialise(
    sizes: list[int], copies: int, gain: float, rng: np.random.Generator, linear_path: bool = True
) -> Params:
    """`sizes` run from the inputs to the outputs. Each network starts as the zero function."""
    params: Params = {}
    for level in range(len(sizes) - 2):
        params |= layer(f"psi{level}", sizes[level], sizes[level + 1], copies, gain, rng)
    return params | layer("out", sizes[-2] + sizes[0] * linear_path, sizes[-1], copies, 0, rng)


def first(stacked: Mapping[str, Any]) -> Params:
    return {name: np.asarray(values)[0] for name, values in stacked.items()}


def dense(params: Params, name: str, values: Any) -> Any:
    return values @ params[f"{name}.weight"] + params[f"{name}.bias"]


def depth(params: Params, prefix: str = "psi") -> int:
    return sum(name.startswith(prefix) and name.endswith(".weight") for name in params)


def relu(values: Any) -> Any:
    return np.maximum(values, 0) if isinstance(values, np.ndarray) else sys.modules["jax"].nn.relu(values)


def gated(values: Any) -> Any:
    """Half the units are ReLUs, and each gates another (Dauphin et al. 2017), which learns products."""
    arrays, half = values.__array_namespace__(), values.shape[-1] // 2
    gates = values[..., :half]
    return arrays.concat([relu(gates), values[..., half:] * arrays.tanh(gates / 2)], axis=-1)


def hidden(params: Params, sums: Any, activation: Activation = relu) -> Any:
    """The top hidden layer, from the first layer's sums."""
    for level in range(1, depth(params)):
        sums = dense(params, f"psi{level}", activation(sums))
    return activation(sums)


def forward(params: Params, values: Any, activation: Activation = relu) -> Any:
    """Inputs of any leading shape. The output layer may also read them directly: the linear path."""
    top, weight = hidden(params, dense(params, "psi0", values), activation), params["out.weight"]
    width = top.shape[-1]
    return top @ weight[:width] + (values @ weight[width:] if len(weight) > width else 0) + params["out.bias"]
