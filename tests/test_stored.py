"""What each release saved still opens, and gives the answers that it gave then."""

import json
import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored import BAND, BATCH, CHECKPOINTED_TRIALS, FAR, NEAR, PRICE, SAVED_AT, TABLE

import fastbp as fb
from fastbp.sklearn import MLPClassifier, MLPRegressor

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("fixtures/*/answers.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def unpickled(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def assert_answer(release, name, values, rtol=1e-12):
    expected = json.loads((release / "answers.json").read_text())[name]
    np.testing.assert_allclose(values, expected, rtol=rtol, atol=1e-12)


def test_a_model(release):
    assert_answer(release, "model", fb.load(release / "model.npz").predict(TABLE))


def test_a_filter_goes_on_and_returns_to_its_shelved_state(release):
    loaded = fb.AdaptiveFilter.load(release / "filter.npz")
    for adaptive in (loaded, loaded.copy(), unpickled(release, "filter")):
        assert_answer(release, "filter", adaptive.process(FAR[SAVED_AT:], NEAR[SAVED_AT:])[0], 1e-8)


def test_a_checkpoint(release, tmp_path):
    folder = shutil.copytree(release / "checkpoint", tmp_path / "copy")
    trials = fb.run_trials(fb.problems.xor(), n=CHECKPOINTED_TRIALS, checkpoint=folder, **BATCH)
    for name in ("epochs", "error", "weights"):
        assert_answer(release, name, getattr(trials, name), 0)
    assert len(list(folder.iterdir())) == 2  # nothing was run again
    assert trials.version == release.name


def test_a_pickled_estimator(release):
    classifier = unpickled(release, "classifier")
    assert_answer(release, "classifier", classifier.predict_proba(TABLE))
    assert classifier.solver == fb.LBFGS(memory=5)
    assert classifier.fit(TABLE, BAND).score(TABLE, BAND) > 0.9


def test_a_pickled_warm_start_goes_on(release):
    paused = unpickled(release, "paused-regressor")
    assert_answer(release, "paused", paused.predict(TABLE))
    assert_answer(release, "resumed", paused.fit(TABLE, PRICE).predict(TABLE), 1e-8)


def test_pickled_results(release):
    results = unpickled(release, "results")
    assert_answer(release, "run", results["run"].resume(4).model.predict(TABLE), 1e-8)
    assert list(results["comparison"].to_frame().rule) == ["adam", "bp"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: fb.fit(TABLE, BAND, hidden=(2,)),
        lambda: fb.AdaptiveFilter(3, (2,)),
        lambda: fb.OnlineLearner(fb.Network([2, 1]), fb.OnlineBP()),
        lambda: MLPClassifier((2,), solver=fb.Adam()).fit(TABLE, BAND),
        lambda: MLPRegressor((2,), warm_start=True, max_iter=2).fit(TABLE, PRICE),
    ],
)
def test_a_new_pickle_holds_the_file_and_names_public_modules_alone(make):
    parts = [part for _, part, _ in pickletools.genops(pickle.dumps(make()))]
    named = {part for part in parts if isinstance(part, str) and part.startswith("fastbp")}
    assert named <= {"fastbp", "fastbp.sklearn"}
    assert any(isinstance(part, bytes) and b'"version"' in part for part in parts)


@pytest.mark.parametrize("labels", [BAND, BAND.astype(object), (BAND == "low").astype(np.uint8)])
def test_labels_keep_their_type_in_a_pickle(labels):
    model = fb.fit(TABLE, labels, penalty=1)
    assert pickle.loads(pickle.dumps(model)).classes.dtype == model.classes.dtype
