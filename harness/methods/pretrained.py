"""Pretrained networks, which forecast a series without being trained on it."""

import functools
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness import loading
from harness.arrays import Floats
from harness.contract.forecast import Forecast
from harness.contract.inputs import Covariates
from harness.contract.registry import built_in
from harness.errors import HarnessError
from harness.files import file_digest


def _versions(model: str, **others: object) -> dict[str, str]:
    """With the digest of each file of a local model, which may be trained further in place."""
    try:
        found = {
            name: importlib.metadata.version(name)
            for name in ("chronos-forecasting", "torch", "transformers")
        }
    except importlib.metadata.PackageNotFoundError:
        raise HarnessError(
            'chronos needs its library: pip install "forecast-harness[chronos]".'
        ) from None
    return found | {file.name: file_digest(file) for file in sorted(Path(model).glob("*.*"))}


@functools.lru_cache(maxsize=2)
def _pipeline(model: str, *versions: str) -> Any:
    with loading.off_the_clock():
        import torch
        from chronos import BaseChronosPipeline

        device = "cuda" if torch.cuda.is_available() else "cpu"
        return BaseChronosPipeline.from_pretrained(model, device_map=device)


@built_in(bounded=False, batch=True, missing=True, gpus=1, batch_size=100, requires=_versions)
def chronos(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    quantiles: Floats,
    covariates: Sequence[Covariates],
    rng: np.random.Generator,
    model: str = "amazon/chronos-2",
    cross_learning: bool = False,
) -> Forecast:
    """A pretrained Chronos network (Ansari et al., 2024). It needs the `chronos` extra."""
    pipeline = _pipeline(model, *_versions(model).values())
    import torch
    from chronos import Chronos2Pipeline

    inputs: list[Any] = [torch.tensor(y, dtype=torch.float32) for y in series]
    if isinstance(pipeline, Chronos2Pipeline) and covariates[0].past_names:
        inputs = [
            {
                "target": y,
                "past_covariates": dict(zip(given.past_names, given.past.T, strict=True)),
                "future_covariates": dict(zip(given.future_names, given.future.T, strict=True)),
            }
            for y, given in zip(inputs, covariates, strict=True)
        ]
    torch.manual_seed(int(rng.integers(2**63)))  # the first Chronos models draw samples
    levels = [0.5, *quantiles.tolist()]
    options = {"cross_learning": True} if cross_learning else {}
    found = pipeline.predict_quantiles(inputs, horizon, quantile_levels=levels, **options)[0]
    values = np.array([each.numpy() for each in found], np.float64).reshape(
        len(series), horizon, -1
    )
    return Forecast(values[..., 0], np.sort(values[..., 1:]))
