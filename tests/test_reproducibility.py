from pathlib import Path

import digests
import pytest

from fastbp import _backend


def test_every_target_with_fma_gives_the_recorded_bits(target):
    if not _backend.engine().fused:
        pytest.skip("this target has no FMA")
    recorded = (Path(__file__).parent / "fixtures" / "digests.txt").read_text()
    assert list(digests.lines()) == recorded.splitlines()
