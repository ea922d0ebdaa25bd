from flowtruth.common.wording import ABSENT, percent, printable, some


def test_rounding_never_makes_a_share_whole_or_nothing():
    shares = [None, 0, 1e-6, 0.5, 0.99999, 1, 1.036]
    assert list(map(percent, shares)) == [
        ABSENT,
        "0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100%",
        "103.6%",
    ]


def test_a_name_keeps_its_letters_and_loses_its_control_codes():
    assert printable('Zoë\'s "tab"\x1b[2J\n') == 'Zoë\'s "tab" [2J '


def test_a_long_list_is_cut():
    assert some(range(5), shown=2) == "0, 1 and 3 more"
