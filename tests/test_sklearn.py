import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn import clone, config_context, datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastbp.sklearn import MLPClassifier, MLPRegressor

IRIS = datasets.load_iris(return_X_y=True)
FRIEDMAN = datasets.make_friedman1(200, noise=1, random_state=0)


@parametrize_with_checks([MLPRegressor(), MLPClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "least"), [("iris", 0.94), ("wine", 0.96), ("breast_cancer", 0.96), ("diabetes", 0.46)]
)
def test_untuned_scores_on_raw_tables(name, least):
    kind, folds = (MLPRegressor, KFold) if name == "diabetes" else (MLPClassifier, StratifiedKFold)
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    cv = folds(5, shuffle=True, random_state=0)
    assert cross_val_score(kind(random_state=0), X, y, cv=cv).mean() >= least


def test_grid_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e4, 1]}, cv=3, n_jobs=2).fit(*IRIS)
    assert search.best_params_ == {"mlpclassifier__alpha": 1}
    assert search.best_score_ > 0.93


def test_data_frames_with_text_and_sparse_input():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    X = X.iloc[:, :2].assign(petal=np.array(["short", "medium", "long"])[y])
    estimator = MLPClassifier(random_state=0).fit(X, y)
    assert list(estimator.feature_names_in_) == list(X)
    assert estimator.score(X.iloc[:, ::-1], y) == 1
    with pytest.raises(ValueError, match="no column 'petal'"):
        estimator.predict(X.iloc[:, :2])
    assert (
        make_pipeline(OneHotEncoder(), MLPClassifier()).fit(X[["petal"]], y).score(X[["petal"]], y)
        == 1
    )


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "identity"])
def test_coefs_and_alpha_mean_what_they_do_in_scikit_learn(activation):
    options = {"hidden_layer_sizes": (5, 4), "activation": activation, "alpha": 0.5, "max_iter": 30}
    X, y = IRIS
    ours = MLPClassifier(**options, dtype="float64").fit(X, y)
    theirs = neural_network.MLPClassifier(**options).partial_fit(X, y, classes=[0, 1, 2])
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    probabilities = theirs.predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(X), probabilities, atol=1e-12)
    scaled = [ours.coefs_[0] * X.std(axis=0)[:, None], *ours.coefs_[1:]]
    penalty = 0.5 / 2 * sum(np.square(matrix).sum() for matrix in scaled)
    assert ours.loss_ == pytest.approx((penalty - np.log(probabilities[range(150), y]).sum()) / 150)
    assert len(ours.loss_curve_) == ours.n_iter_ <= 30


def test_regression_coefs_are_in_the_users_units():
    X, y = FRIEDMAN
    ours = MLPRegressor(random_state=0).fit(X, y)
    outputs = np.tanh(X @ ours.coefs_[0] + ours.intercepts_[0]) @ ours.coefs_[1]
    np.testing.assert_allclose(ours.predict(X), outputs[:, 0] + ours.intercepts_[1])


@pytest.mark.parametrize("options", [{}, {"solver": "abb", "alpha": 0.1}, {"solver": "adam"}])
def test_warm_starts_continue_exactly(options):
    options = {"random_state": 0, "tol": 0, "n_iter_no_change": 500, **options}
    whole = MLPRegressor(max_iter=200, **options).fit(*FRIEDMAN)
    stepped = MLPRegressor(max_iter=1, warm_start=True, **options)
    for step in range(200):
        stepped.fit(*FRIEDMAN)
        if step == 100:
            stepped = pickle.loads(pickle.dumps(stepped))
    assert np.array_equal(stepped.model_.weights, whole.model_.weights)
    assert stepped.loss_curve_ == whole.loss_curve_


def test_a_warm_start_on_other_data_begins_from_the_weights():
    X, y = FRIEDMAN
    estimator = MLPRegressor(warm_start=True, random_state=0).fit(X[:150], y[:150])
    before = estimator.predict(X)
    estimator.set_params(max_iter=10).fit(X[50:], y[50:])
    assert 0 < np.abs(estimator.predict(X) - before).mean() < 0.2 * y.std()
    with pytest.raises(ValueError, match="warm start cannot change"):
        estimator.set_params(hidden_layer_sizes=(4,)).fit(X, y)


def test_early_stopping_on_iris():
    fits = [MLPClassifier(early_stopping=True, random_state=k).fit(*IRIS) for k in range(10)]
    assert np.mean([each.score(*IRIS) for each in fits]) >= 0.93
    assert {each.status_ for each in fits} == {"converged"}


@pytest.mark.parametrize(
    "change",
    [
        {"solver": "scg"},
        {"alpha": 3.0},
        {"max_iter": 3},
        {"tol": 0.5},
        {"n_iter_no_change": 2},
        {"early_stopping": True},
        {"random_state": 1},
        {"n_starts": 2},
        {"dtype": "float64"},
        {"class_weight": {1: 5}},
    ],
    ids=str,
)
def test_no_option_is_ignored(change):
    plain = MLPClassifier(random_state=0, alpha=0.01)
    before = plain.fit(*IRIS).predict_proba(IRIS[0])
    assert not np.array_equal(plain.set_params(**change).fit(*IRIS).predict_proba(IRIS[0]), before)


def test_what_scikit_learn_accepts_is_accepted():
    X, y = IRIS
    options = {"alpha": 1.0, "max_iter": 40, "random_state": 0}
    weighted = MLPClassifier(class_weight={0: 1, 1: 3, 2: 9}, **options).fit(X[:100], y[:100])
    assert weighted.classes_.tolist() == [0, 1]
    labels = np.eye(3, dtype=int)[y]
    dense, sparse = (MLPClassifier(**options).fit(X, each) for each in (labels, csr_matrix(labels)))
    assert np.array_equal(sparse.predict(X), dense.predict(X))
    assert MLPRegressor(n_iter_no_change=np.inf, tol=0.5, **options).fit(X, y).n_iter_ == 40
    one, each = (MLPRegressor(**options).fit(X, y, weight) for weight in (2, np.full(150, 2)))
    assert np.array_equal(one.predict(X), each.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd", "learning_rate_init": 0.05},
        {"solver": "sgd", "momentum": 0.5, "nesterovs_momentum": False},
        {"solver": "adam", "beta_1": 0.8, "beta_2": 0.99, "epsilon": 1e-12},
    ],
    ids=str,
)
def test_partial_fit_takes_scikit_learns_steps(options):
    X, y = StandardScaler().fit_transform(IRIS[0]), IRIS[1]
    shared = {"hidden_layer_sizes": (6,), "activation": "tanh", "alpha": 0.3, "batch_size": 50}
    options = shared | {"shuffle": False, "learning_rate_init": 0.01} | options
    ours = MLPClassifier(**options, dtype="float64", random_state=0).partial_fit(
        X, y, classes=[0, 1, 2]
    )
    theirs = neural_network.MLPClassifier(**options).partial_fit(X, y, classes=[0, 1, 2])
    start = MLPClassifier(
        **options | {"learning_rate_init": 1e-30}, dtype="float64", random_state=0
    )
    start.partial_fit(X, y, classes=[0, 1, 2])
    theirs.coefs_, theirs.intercepts_ = start.coefs_, start.intercepts_
    del theirs._optimizer
    theirs.partial_fit(X, y)
    for estimator in (ours, theirs):
        for _ in range(3):
            estimator.partial_fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "adam", "sgd"])
def test_epochs_by_partial_fit_and_through_a_pickle_are_those_of_one_fit(solver):
    options = {"solver": solver, "batch_size": 32, "random_state": 0, "n_iter_no_change": 99}
    whole, stepped = MLPRegressor(max_iter=12, **options).fit(*FRIEDMAN), MLPRegressor(**options)
    for _ in range(12):
        stepped = pickle.loads(pickle.dumps(stepped.partial_fit(*FRIEDMAN)))
    assert np.array_equal(stepped.predict(FRIEDMAN[0]), whole.predict(FRIEDMAN[0]))
    assert (stepped.loss_curve_, stepped.t_) == (whole.loss_curve_, 12 * 200)


def test_partial_fit_from_single_rows_and_after_a_fit():
    X, y = IRIS
    order = np.random.default_rng(0).integers(0, 150, 600)
    estimator = MLPClassifier(random_state=0)
    for row in order:
        estimator.partial_fit(X[[row]], y[[row]], classes=[0, 1, 2])
    assert estimator.score(X, y) > 0.75
    assert MLPClassifier(random_state=0).fit(X, y).partial_fit(X, y).score(X, y) > 0.93
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X, y)
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


def streamed(estimator, X, y, batches, **first):
    for k, batch in enumerate(batches):
        estimator.partial_fit(X[batch], y[batch], **({} if k else first))
    return estimator


def raw_table(name, seed=0):
    """Rows in random order, in units far from standard ones, and the estimator's name."""
    random = np.random.default_rng(seed)
    if name == "cancer":
        X, y = datasets.load_breast_cancer(return_X_y=True)
        order = random.permutation(len(y))
        return X[order], y[order], "MLPClassifier"
    X = random.normal(size=(600, 4))
    X[:30, 3] = 0  # constant at first
    y = X @ [1, 2, -1, 1] + np.sin(2 * X[:, 0]) + random.normal(0, 0.2, 600)
    return X * [1, 100, 1e-3, 1e5] + [0, 1e6, 3, 0], 1e4 * y + 5e5, "MLPRegressor"


STREAMS = {
    "single rows": [[row] for row in range(400)],
    "two rows first": [slice(2), *[slice(400)] * 40],
    "one row first": [slice(1), *[slice(k, k + 20) for k in range(0, 400, 20)] * 5],
}


@pytest.mark.parametrize("table", ["regression", "cancer"])
@pytest.mark.parametrize("stream", STREAMS)
def test_a_raw_stream_is_learnt_as_scikit_learn_learns_a_scaled_one(table, stream):
    gains = []
    for seed in range(3):  # 0.02 of the cancer table's test rows is only three of them
        X, y, name = raw_table(table, seed)
        classifies = name == "MLPClassifier"
        first = {"classes": [0, 1]} if classifies else {}
        scaled_X, scaled_y = scale(X), y if classifies else scale(y)
        theirs = getattr(neural_network, name)(random_state=seed)
        streamed(theirs, scaled_X, scaled_y, STREAMS[stream], **first)
        ours = (MLPClassifier if classifies else MLPRegressor)(random_state=seed)
        streamed(ours, X, y, STREAMS[stream], **first)
        gains.append(ours.score(X[400:], y[400:]) - theirs.score(scaled_X[400:], scaled_y[400:]))
    assert np.mean(gains) > -0.02


def test_a_streams_scaling_is_that_of_all_its_rows():
    X, y, _ = raw_table("regression")
    X = np.c_[X[:90], np.arange(90) % 9 == 8, np.full(90, 0.1)]
    X[[0, 5], 1] = np.nan
    batches = [[row] for row in range(10)] + [slice(10, 13), slice(13, 90)]
    found = streamed(MLPRegressor(), X, y, batches).model_.preparation
    np.testing.assert_allclose(found.inputs.centre[:6], np.nanmean(X, axis=0))
    np.testing.assert_allclose(found.inputs.scale[:6], [*np.nanstd(X[:, :4], axis=0), 1, 0])
    np.testing.assert_allclose(found.outputs.scale, y[:90].std())


def test_a_late_outlier_does_not_rescale_a_stream():
    X, y, _ = raw_table("regression")
    estimator = streamed(MLPRegressor(random_state=0), X, y, [slice(400)] * 30)
    before = estimator.model_.preparation
    after = estimator.partial_fit(
        X[:1] + 1e4 * X.std(axis=0), y[:1] + 1e4 * y.std()
    ).model_.preparation
    np.testing.assert_allclose(after.inputs.scale, before.inputs.scale, rtol=0.01)
    np.testing.assert_allclose(after.outputs.scale, before.outputs.scale, rtol=0.01)


def test_a_stream_of_counts_may_begin_with_zero():
    random = np.random.default_rng(0)
    X = random.uniform(100, 200, (400, 1))
    mean = np.exp(X[:, 0] / 30 - 4)
    y = np.r_[0, random.poisson(mean[1:])]
    estimator = MLPRegressor(loss="poisson", random_state=0)
    assert streamed(estimator, X, y, STREAMS["one row first"]).score(X, mean) > 0.9
    with pytest.raises(ValueError, match="0 or more"):
        estimator.partial_fit(X[:1], [-1.0])


def test_a_call_visits_each_row_once_whatever_came_before():
    X, y = FRIEDMAN
    losses = []
    for shuffle in (True, False):
        estimator = MLPRegressor(
            learning_rate_init=1e-30, batch_size=50, shuffle=shuffle, random_state=0
        )
        losses.append(streamed(estimator, X, y, [slice(2), slice(200)]).loss_)
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_a_stream_warns_of_the_text_that_it_cannot_read():
    X = pd.DataFrame({"x": np.arange(60.0), "kind": ["a", "b"] * 25 + ["c"] * 10})
    estimator = MLPRegressor().partial_fit(X[:50], X.x[:50])
    with pytest.warns(UserWarning, match=r"'kind' in 10 rows \(an unknown category"):
        estimator.partial_fit(X, X.x)
    with pytest.warns(UserWarning, match="leaves out 'kind'"):
        MLPRegressor().partial_fit(X.assign(kind=None), X.x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["auto", "adam"])
@pytest.mark.parametrize(
    ("keyword", "neighbour"),
    [
        ("beta_1", 0.9 + 1e-12),
        ("beta_2", 0.999 + 1e-12),
        ("epsilon", 1.000001e-8),
        ("learning_rate_init", 0.001 + 1e-12),
        ("batch_size", 200),
        ("shuffle", False),
    ],
)
def test_scikit_learns_default_trains_as_its_neighbour_does(solver, keyword, neighbour):
    default = neural_network.MLPRegressor().get_params()[keyword]
    base = MLPRegressor(solver=solver, max_iter=5, random_state=0)
    one, other = (
        clone(base).set_params(**{keyword: value}).fit(*FRIEDMAN).predict(FRIEDMAN[0])
        for value in (default, neighbour)
    )
    # NBP measures its rate on a batch's first rows, so their order matters a little.
    np.testing.assert_allclose(one, other, rtol=0.1 if keyword == "shuffle" else 1e-3)


def test_an_old_pickles_defaults_count_as_not_given_and_a_new_ones_values_as_given():
    stored = Path(__file__).parent / "fixtures" / "0.4.0" / "paused-regressor.pickle"
    old = pickle.loads(stored.read_bytes())
    assert (old.beta_1, old.shuffle, old.batch_size) == (None, None, None)
    assert pickle.loads(pickle.dumps(MLPRegressor(beta_1=0.9))).beta_1 == 0.9


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_groups_under_metadata_routing(kind):
    estimator, cv, groups = kind(random_state=0), GroupKFold(3), np.arange(150) % 15
    plain = cross_val_score(estimator, *IRIS, cv=cv, groups=groups)
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(estimator, *IRIS, cv=cv, params={"groups": groups})
        pipeline = make_pipeline(StandardScaler(), estimator)
        search = GridSearchCV(pipeline, {}, cv=cv).fit(*IRIS, groups=groups)
        asking = clone(estimator).set_fit_request(groups=True)
        asked = GridSearchCV(asking, {}, cv=cv).fit(*IRIS, groups=groups).best_estimator_
    assert np.array_equal(routed, plain)
    assert search.best_score_ > 0.9
    direct = estimator.fit(*IRIS, groups=groups)
    assert np.array_equal(asked.model_.weights, direct.model_.weights)


@pytest.mark.parametrize("options", [{}, {"max_iter": 50}, {"solver": "sgd"}], ids=str)
def test_the_loss_curve_is_whole(options):
    estimator = MLPRegressor(random_state=0, **options).fit(*FRIEDMAN)
    assert len(estimator.loss_curve_) == estimator.n_iter_
    assert estimator.loss_curve_[0] > 0.4 > 2 * estimator.loss_curve_[-1]
    assert estimator.validation_scores_ is None


@pytest.mark.parametrize("options", [{}, {"batch_size": 20}], ids=str)
def test_validation_scores(options):
    estimator = MLPRegressor(early_stopping=True, random_state=0, **options).fit(*FRIEDMAN)
    scores = estimator.validation_scores_
    assert len(scores) == estimator.n_iter_
    assert scores[0] < estimator.best_validation_score_ == max(scores)
    assert 0.5 < max(scores) < 1


def test_the_adaptive_rate_goes_on_where_a_constant_one_stops():
    constant, adaptive = (
        MLPClassifier(solver="sgd", learning_rate=schedule, tol=0.1, random_state=0).fit(*IRIS)
        for schedule in ("constant", "adaptive")
    )
    assert constant.n_iter_ + 100 < adaptive.n_iter_ < 1000


def test_the_limit_on_iterations_warns():
    with pytest.warns(ConvergenceWarning):
        assert MLPRegressor(max_fun=5).fit(*FRIEDMAN).n_iter_ == 5


def test_an_array_of_amounts_is_read_as_their_frame_was():
    X = pd.DataFrame({"mass": [f"{k} kg" for k in range(30)]})
    estimator = MLPRegressor((), random_state=0).fit(X, np.arange(30) / 7)
    assert np.array_equal(estimator.predict(X.to_numpy()), estimator.predict(X))
