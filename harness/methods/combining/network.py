"""A small perceptron under absolute loss, which scikit-learn's does not offer."""

from collections.abc import Callable

import numpy as np

from harness.arrays import Floats

_UNITS, _BATCH, _MOST_STEPS, _EPOCHS = 48, 256, 2000, 20
_RATE, _DECAY = 3e-3, 0.5


def train(
    x: Floats, y: Floats, weights: Floats, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """One rectified layer beside a linear term, by Adam with weight decay and a falling rate."""
    scales = np.quantile(np.abs(x[:: len(x) // 5000 + 1]), 0.8, axis=0).astype(x.dtype) + 1e-3
    x = np.arcsinh(x / scales)  # tames outliers
    centres, width = x.mean(axis=0), x.shape[1]
    x, y = x - centres, y.astype(x.dtype)
    weights = (weights / weights.mean() / _BATCH).astype(x.dtype)

    # All parameters are views of one vector, so that a step of Adam is a few operations.
    flat, gradient, momentum, squares = np.zeros((4, (width + 2) * _UNITS + width), x.dtype)
    edges = np.cumsum([width * _UNITS, _UNITS, _UNITS])
    into, offsets, out, direct = np.split(flat, edges)
    into = into.reshape(width, _UNITS)
    into[:] = rng.normal(size=into.shape) / np.sqrt(width)
    steps = min(_MOST_STEPS, _EPOCHS * len(x) // _BATCH)
    for step, rows in enumerate(rng.integers(len(x), size=(steps, _BATCH))):
        batch = x[rows]
        hidden = np.maximum(batch @ into + offsets, 0)
        pull = np.clip(10 * (hidden @ out + batch @ direct - y[rows]), -1, 1) * weights[rows]
        inner = pull[:, None] * out * (hidden > 0)
        np.concatenate(
            [(batch.T @ inner).ravel(), inner.sum(axis=0), pull @ hidden, pull @ batch],
            out=gradient,
        )
        momentum += 0.1 * (gradient - momentum)
        squares += 0.01 * (np.square(gradient) - squares)
        size = np.sqrt(squares / (1 - 0.99 ** (step + 1))) + 1e-8
        flat -= _RATE * (1 - step / steps) * (momentum / size + _DECAY * flat)

    def predict(new: Floats) -> Floats:
        new = np.arcsinh(new / scales) - centres
        return (np.maximum(new @ into + offsets, 0) @ out + new @ direct).astype(np.float64)

    return predict
