from pathlib import Path

import digests
import pytest

from fastbp.engine import loader


def test_every_target_with_fma_gives_the_recorded_bits(target):
    if not loader.engine().fused:
        pytest.skip("this target has no FMA")
    recorded = (Path(__file__).parents[1] / "fixtures" / "digests.txt").read_text()
    assert list(digests.lines()) == recorded.splitlines()
