from radiofix.model.scans import DAY_US
from radiofix.monitor.voices import Senders


def after(*turns):
    senders = Senders()
    for day, user, scans in turns:
        senders = senders.counting([user] * scans, (20_000 + day) * DAY_US)
    return senders


def test_one_request_from_a_second_account_leaves_a_gateway_alone():
    assert not after((0, 1, 5000), (0, 2, 1), (0, 1, 100)).shared
    assert not after((0, 2, 1), (0, 1, 3), (0, 1, 3), (0, 1, 5000)).shared


def test_a_flood_does_not_make_its_sender_the_only_user():
    assert after((0, 1, 30), (0, 2, 100_000)).shared
    assert after((0, 2, 100_000), *((0, user, 3) for user in range(3, 8))).shared


def test_a_second_user_counts_for_as_long_as_they_sent_much():
    assert not after((0, 1, 5000), (0, 2, 60), (9, 1, 5000)).shared
    assert after((0, 1, 5000), (0, 2, 50_000), (29, 1, 5000)).shared
    assert not after((0, 1, 5000), (0, 2, 50_000), (31, 1, 5000)).shared
