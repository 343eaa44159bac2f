import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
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
