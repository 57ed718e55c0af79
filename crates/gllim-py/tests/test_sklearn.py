import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gllim
from gllim.sklearn import GLLiMRegressor


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@parametrize_with_checks([GLLiMRegressor(), GLLiMRegressor(2, allow_missing=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_the_gllim_turned_round(pairs):
    x, y = pairs
    regressor = GLLiMRegressor(4, max_iter=3, noise=0.1, random_state=5).fit(y, x)
    posterior = gllim.GLLiM(4, max_iter=3, seed=5).fit(x, y).invert(y[:9], 0.1)
    assert_array_equal(regressor.predict(y[:9], return_std=True), [posterior.mean, posterior.sd])


@pytest.mark.filterwarnings("ignore:[12] of 450 observations have status .outside")
def test_it_works_in_a_pipeline_and_a_grid_search(pairs):
    x, y = (values[:900] for values in pairs)
    pipeline = make_pipeline(StandardScaler(), GLLiMRegressor())
    grid = {"gllimregressor__n_components": [1, "auto"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(y, x[:, 0])
    assert search.best_score_ > cross_val_score(LinearRegression(), y, x[:, 0], cv=2).mean()
    mean, sd = search.best_estimator_.predict(y[:5], return_std=True)
    assert mean.shape == sd.shape == (5,)


def test_missing_features_are_allowed_on_request(pairs):
    x, y = pairs
    regressor = GLLiMRegressor(4, max_iter=3).fit(y, x[:, 1])
    gappy = np.where(np.arange(9) == 1, np.nan, y[:50])
    with pytest.raises(ValueError, match="NaN"):
        regressor.predict(gappy)
    assert regressor.set_params(allow_missing=True).score(gappy, x[:50, 1]) > 0.95


def test_rows_with_missing_features_are_not_trained_on(pairs):
    x, y = pairs
    gappy = np.where((np.arange(len(y)) == 3)[:, None], np.nan, y)
    regressor = GLLiMRegressor(4, max_iter=3, allow_missing=True)
    with pytest.warns(UserWarning, match="1 of .* rows have a missing feature"):
        found = regressor.fit(gappy, x).predict(y[:9])
    assert_array_equal(found, regressor.fit(np.delete(y, 3, 0), np.delete(x, 3, 0)).predict(y[:9]))


def test_predictions_far_outside_the_training_data_warn(pairs):
    x, y = pairs
    with pytest.warns(UserWarning, match="outside"):
        GLLiMRegressor(4, max_iter=3).fit(y, x).predict(y[:5] + 100)


def test_a_regressor_learns_from_batches_and_stays_calibrated():
    model = gllim.TestModel()
    regressor = GLLiMRegressor(20, n_hidden=0)
    for seed, count in enumerate([300] + [40] * 10):
        x, y = model.simulate(count, noise=0.01, design="random", seed=seed)
        regressor = pickle.loads(pickle.dumps(regressor.partial_fit(y, x)))
    x, y = model.simulate(500, noise=0.01, design="random", seed=99)
    found = regressor.posterior(y)
    assert np.mean((found.quantile(0.05) <= x) & (x <= found.quantile(0.95))) >= 0.85
