import pytest
from hypothesis import settings

from fastbp.engine import loader

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=100)
# For .ci/thorough, which picks them with --hypothesis-profile.
for examples in (10_000, 100_000):
    settings.register_profile(str(examples), settings.get_profile("quick"), max_examples=examples)
settings.load_profile("quick")


@pytest.fixture(params=loader.available_isas())
def target(request, monkeypatch):
    """Run the test on each target that this CPU supports."""
    monkeypatch.setenv("FASTBP_TARGET", request.param)
    return request.param
