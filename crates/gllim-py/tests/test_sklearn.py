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


@parametrize_with_checks([GLLiMRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_the_gllim_turned_round(pairs):
    x, y = pairs
    regressor = GLLiMRegressor(4, max_iter=3, noise=0.1, random_state=5).fit(y, x)
    posterior = gllim.GLLiM(4, max_iter=3, seed=5).fit(x, y).invert(y[:9], 0.1)
    assert_array_equal(regressor.predict(y[:9], return_std=True), [posterior.mean, posterior.sd])


def test_it_works_in_a_pipeline_and_a_grid_search(pairs):
    x, y = (values[:900] for values in pairs)
    pipeline = make_pipeline(StandardScaler(), GLLiMRegressor())
    grid = {"gllimregressor__n_components": [1, "auto"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(y, x[:, 0])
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
