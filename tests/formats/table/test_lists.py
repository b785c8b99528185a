"""Lists of assets and transmitters."""

import pytest

from radiofix import InputError, Position
from radiofix.formats.table.inventory import read_inventory
from radiofix.formats.table.lists import read_assets
from radiofix.model.listed import Listed
from radiofix.schemas.accounts import NewAsset

INVENTORY = "id,name,x,y,floor\n007,Café,1.5,-1234.25,1\nb,,,,\n"


@pytest.mark.parametrize(
    "text",
    [
        INVENTORY,
        f"```\n{INVENTORY}```\n",
        f"Access points\n\n{INVENTORY}".replace("floor\n", "floor\n,,m,m,-\n"),
        "MAC address;AP name;X (m);Y (m);Floor;Model\n007;Cafe\u0301;1,5 m;−1.234,25;1,0;Z1\nb;;;;;Z1",
    ],
)
def test_an_inventory_reads_the_same_however_it_was_saved(text):
    assert read_inventory(text.encode()).items == [
        Listed("007", Position(1.5, -1234.25, floor="1"), name="Café"),
        Listed("b"),
    ]


def test_an_empty_value_clears_but_a_short_line_changes_nothing():
    found = read_assets(b'```\nname,label,readers\n\nm,"two\nlines",\ncart\n```')
    assert found == [NewAsset("m", "two lines", readers=[]), NewAsset("cart")]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_assets, "name,shared with\ncart,uma", "'shared with' is not known"),
        (read_assets, "name,,label\ncart,uma,", "column 2 is not known"),
        (read_assets, "name,readers\ncart,uma#null", "line 2: 'uma#null' is neither"),
        (read_assets, "name,readers\ncart,uma#", "line 2: 'uma#' is neither"),
        (read_assets, "name,asset\na,b", "'name' or 'asset'"),
        (read_inventory, "id,mac\n1,a", "'id' or 'mac'"),
        (read_inventory, "id,Radio MAC\n1,00:00:5e:00:53:10", "'id' or 'Radio MAC'"),
        (read_inventory, "id,x,y\n,ft,ft\na,1,2", "not in metres"),
        (read_inventory, "id,x,y\na,one,2", "line 2: x 'one' is not a number"),
        (read_inventory, 'id,x,y\na,"1,234",2', "line 2: x '1,234' may have .* thousands$"),
        (read_inventory, "id,x,y\na,1,2\nTotal,1,2", "line 3: this row sums up"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text.encode())
