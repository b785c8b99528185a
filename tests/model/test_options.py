import numpy as np
import pytest

from radiofix import InputError, Options
from radiofix.model.options import side_by_side


def test_an_option_overrides_its_preset():
    options = Options.of(preset="modular", method="wknn", k=np.int64(4))
    assert (options.method, options.k, options.policy, options.reduction) == ("wknn", 4, "cascade", "two-phase")


def test_options_may_be_text():
    options = Options.of(vote="true", alpha_db="3.5", alpha_for=["a=b=4"])
    assert (options.vote, options.alpha_db, options.alpha_for) == (True, 3.5, (("a=b", 4.0),))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"method": "svm"}, "choose from auto, bayes"),
        ({"k": 3}, "auto has no parameter k"),
        ({"method": "knn", "k": 0}, "`k`"),
        ({"alpha_db": 3}, "vote, which is off"),
        ({"vote": True, "alpha_for": ["ap"]}, "alpha_for"),
        ({"method": "mao", "sigma_floor_db": float("nan")}, "sigma_floor_db"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_a_bad_option_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        Options.of(**given)


def test_side_by_side_a_parameter_goes_to_the_methods_that_have_it():
    assert {name: each.k for name, each in side_by_side(["auto", "wknn"], {"k": 5}).items()} == {
        "auto": None,
        "wknn": 5,
    }
    with pytest.raises(InputError, match="no parameter k"):
        side_by_side(["auto", "nn"], {"k": 5})
