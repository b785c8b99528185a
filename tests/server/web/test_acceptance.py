"""The acceptance report and the site's page, in a browser."""

import msgspec
import pytest
from playwright.sync_api import expect
from support.browser import visiting
from support.servers import PASSWORD, SITE, as_json, eventually, in_thread, office, populate


@pytest.fixture
def ines(browser, tmp_path):
    """Signed in at a site whose test walk has 1,808 of its 2,009 scans within 50 m."""
    populate(location := str(tmp_path / "radiofix.db"))
    survey = as_json(office()[0])
    walk = []
    for number in range(2009):
        scan = survey[number % len(survey)]
        x_m = scan["position"]["x_m"] + (0.5 if number < 1808 else 200)
        walk.append({"wifi": scan["wifi"], "position": scan["position"] | {"x_m": x_m}})
    with in_thread(location) as server, visiting(browser, server.url, "desktop") as visitor:
        client, api = server.client("ines"), f"/api/v1/sites/{SITE}"
        client.post(f"{api}/files", params={"use": "test"}, content=b"\n".join(map(msgspec.json.encode, walk)))
        eventually(lambda: client.get(api).json()["maps"][0]["radius_positions"])
        visitor.sign_in("ines", PASSWORD)
        yield visitor


def test_the_printed_report_has_the_forms_threshold_and_a_share_that_matches_its_verdict(ines):
    ines.open(f"/sites/{SITE}")
    ines.sees("positions of test walks")
    ines.open(f"/sites/{SITE}/acceptance")
    ines.sees("within 5 m")
    ines.page.evaluate("window.print = () => { window.printed = document.querySelector('#report').innerText }; 0")
    ines.fill(Within=50)
    expect(ines.page.get_by_text("Acceptance report")).to_have_count(0)
    ines.press("Print")
    printed = eventually(lambda: ines.page.evaluate("window.printed"))
    assert "89.995% of 2,009 test scans were located within 50 m" in printed
    assert "Fail" in printed
    assert "The threshold is 90%" in printed
