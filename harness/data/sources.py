"""Whatever a user names as data, as a panel."""

from typing import Any

from harness.data import catalogue
from harness.data.panel import Panel
from harness.data.protocol import Protocol


def load(data: Any, protocol: Protocol) -> Panel:
    return data if isinstance(data, Panel) else catalogue.load(str(data))
