"""A placeholder for Ray, which has no build for Python 3.15. Put this folder on PYTHONPATH.

neuralforecast imports Ray, but uses it only to tune its Auto models. Those cannot run with this.
"""

import sys
from unittest.mock import MagicMock

for name in ("", ".tune", ".tune.integration.pytorch_lightning", ".tune.search.basic_variant"):
    sys.modules[f"ray{name}"] = MagicMock(__spec__=__spec__)
