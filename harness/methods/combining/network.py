"""A small neural network with absolute loss, which scikit-learn's MLPRegressor does not offer."""

from collections.abc import Callable

import numpy as np

from harness.arrays import Floats

_UNITS, _BATCH, _MAX_STEPS, _EPOCHS = 48, 256, 2000, 20
_RATE, _DECAY = 3e-3, 0.5


def train(
    x: Floats, y: Floats, weights: Floats, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """Train one ReLU layer plus a linear term, by Adam with weight decay and a falling rate."""
    scales = np.quantile(np.abs(x[:: len(x) // 5000 + 1]), 0.8, axis=0).astype(x.dtype) + 1e-3
    x = np.arcsinh(x / scales)  # limits the effect of outliers
    centres, width = x.mean(axis=0), x.shape[1]
    x, y = x - centres, y.astype(x.dtype)
    weights = (weights / weights.mean() / _BATCH).astype(x.dtype)

    # All parameters are views of one vector, so that a step of Adam is a few operations.
    flat, gradient, momentum, squares = np.zeros((4, (width + 2) * _UNITS + width), x.dtype)
    edges = np.cumsum([width * _UNITS, _UNITS, _UNITS])
    weights_in, biases, out, direct = np.split(flat, edges)
    weights_in = weights_in.reshape(width, _UNITS)
    weights_in[:] = rng.normal(size=weights_in.shape) / np.sqrt(width)
    steps = min(_MAX_STEPS, _EPOCHS * len(x) // _BATCH)
    for step, rows in enumerate(rng.integers(len(x), size=(steps, _BATCH))):
        batch = x[rows]
        hidden = np.maximum(batch @ weights_in + biases, 0)
        errors = hidden @ out + batch @ direct - y[rows]
        d_output = np.clip(10 * errors, -1, 1) * weights[rows]
        d_hidden = d_output[:, None] * out * (hidden > 0)
        np.concatenate(
            [
                (batch.T @ d_hidden).ravel(),
                d_hidden.sum(axis=0),
                d_output @ hidden,
                d_output @ batch,
            ],
            out=gradient,
        )
        momentum += 0.1 * (gradient - momentum)
        squares += 0.01 * (np.square(gradient) - squares)
        size = np.sqrt(squares / (1 - 0.99 ** (step + 1))) + 1e-8
        flat -= _RATE * (1 - step / steps) * (momentum / size + _DECAY * flat)

    def predict(new: Floats) -> Floats:
        new = np.arcsinh(new / scales) - centres
        return (np.maximum(new @ weights_in + biases, 0) @ out + new @ direct).astype(np.float64)

    return predict
