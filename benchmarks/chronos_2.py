"""Chronos-2 on fev-bench's `australian_tourism`, with a published MASE of 0.8549 and SQL of 0.6770.

    python benchmarks/chronos_2.py FILE

FILE is australian_tourism/train-00000-of-00001.parquet of Hugging Face's autogluon/fev_datasets.
"""

import sys
import tempfile

import numpy as np

import harness

with tempfile.TemporaryDirectory() as out:
    options = {"horizon": 8, "origins": 2, "quantiles": np.arange(1, 10) / 10}
    run = harness.run(sys.argv[1], ["chronos", "chronos(cross_learning=True)"], out=out, **options)
    print(run.to_fev()[["model_name", "MASE", "SQL"]])
