import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowshap.plots import words
from flowshap.results.intervals import printed
from tests.plots.reading import as_float
from tests.plots.results import features


@given(st.floats(1, 10), st.integers(-30, 30), st.sampled_from([-1, 1]))
def test_numbers_keep_three_digits_at_any_size(mantissa, power, sign):
    value = sign * mantissa * 10.0**power
    assert as_float(words.number(value)) == pytest.approx(value, rel=5.1e-3, abs=0)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.234e-5, "1.23e-5"),
        (1234567891.0, "1.23e9"),
        (12345.6, "12,346"),
        (2024, "2024"),
        (-0.0, "0"),
    ],
)
def test_number(value, text):
    assert words.number(value) == text.replace("-", words.MINUS)


def test_a_small_gap_between_large_levels_shows():
    assert words.levels(1e9, 1e9 + 0.25) == ("1,000,000,000.00", "1,000,000,000.25")


def test_cells_show_labels_and_gaps_and_nothing_for_a_group():
    cells = features().cells.select(["job", "pay", "a group"])
    assert [words.cell(cells, name) for name in cells.names] == ["nurse", "missing", ""]


@pytest.mark.parametrize(
    ("value", "half_width", "text"),
    [
        (0.1284, 0.0063, "+0.128 ± 0.006"),
        (0.4621, 0.123, "+0.46 ± 0.12"),
        (0, 0.012, "0 ± 0.012"),
        (0.96, 5.0, "+1.0 ± 5.0"),
        (6e-6, 0.013, "0.000 ± 0.013"),
        (0.1284, 0.0004, "+0.1284 ± 0.0004"),
        (0.3, 250, "0 ± 250"),
    ],
)
def test_an_amount_and_its_margin_end_in_the_same_place(value, half_width, text):
    assert words.amount(value, half_width) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (99_999.95, "99,999.95"),
        (90210.0, "90210"),
        (0.99986, "0.99986"),
        (4.999_999, "4.999999"),
        (1234.5678, "1234.57"),
        (0.1 + 0.2, "0.3"),
        (0.1 * 3 * 10, "3"),
        (-0.0, "0"),
    ],
)
def test_a_value_from_the_data_is_not_mistaken_for_another(value, text):
    assert words.datum(value) == text


def test_a_level_is_never_rounded_up_to_certainty():
    assert words.levels(0.24, 0.99986) == ("0.240", "0.9999")
    assert words.levels(50_000, 99_999.95) == ("50,000", "99,999.9")
    assert words.levels(0, 1) == ("0", "1.00")


@given(st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_pictures_and_print_give_an_amount_and_its_margin_the_same_decimals(value, ratio):
    half = max(value * ratio, 1e-3)
    drawn = words.amount(value, half, signed=False).split(" ± ")
    for amount, margin in (drawn, printed(value, half)) if half < 1e5 else ():
        decimals = len(margin.partition(".")[2])
        assert len(amount.partition(".")[2]) == decimals and as_float(margin) > 0
        assert abs(as_float(amount) - value) <= 0.51 * 10**-decimals


def test_an_edge_that_is_lost_in_its_margin_gets_no_further_digits():
    assert words.aligned(6e-5, 0.136, True, 0.001) == "0.000"
    assert words.aligned(2e-4, 0.136, True, 0.0004) == "+0.0002"
