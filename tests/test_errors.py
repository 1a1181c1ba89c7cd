import numpy as np
import pytest

from harness.errors import plural


@pytest.mark.parametrize(
    ("n", "noun", "text"),
    [
        (1, "method", "1 method"),
        (0, "method", "0 methods"),
        (1, "series", "1 series"),
        (np.int64(1428), "monthly series", "1,428 monthly series"),
        (2, "entry", "2 entries"),
        (2, "day", "2 days"),
        (2, "process", "2 processes"),
    ],
)
def test_a_noun_agrees_with_its_count(n, noun, text):
    assert plural(n, noun) == text
