import zlib

import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """Random numbers that differ between tests, and repeat between runs."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
