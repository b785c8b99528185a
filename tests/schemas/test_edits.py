import pytest

from radiofix.errors import ConflictError, InputError
from radiofix.schemas.accounts import NewAsset, Reader
from radiofix.schemas.edits import require_unchanged

CART = NewAsset("cart", "Cart", None, [Reader("uma")])


@pytest.mark.parametrize("was", [None, {}, {"label": "Cart", "tag": None}, {"readers": [{"user": "uma", "key": None}]}])
def test_an_edit_of_what_is_still_so_goes_ahead(was):
    assert require_unchanged("cart", CART, was) is None


@pytest.mark.parametrize("was", [{"label": "Trolley"}, {"tag": "a"}, {"readers": []}])
def test_an_edit_of_what_has_changed_is_refused_by_name(was):
    with pytest.raises(ConflictError, match=f"cart was changed elsewhere meanwhile \\({next(iter(was))}\\)"):
        require_unchanged("cart", CART, was)


@pytest.mark.parametrize("was", [{"lable": "Cart"}, {"label": 7}])
def test_what_could_never_have_been_read_is_bad_input(was):
    with pytest.raises(InputError, match="`was"):
        require_unchanged("cart", CART, was)
