import polars as pl
import pytest

from mollifier.datalog._reading.values import parsed, value_type
from mollifier.errors import MollifierError

MAY_24 = 1819 + 143 / 365
DATES = {
    MAY_24: "24 MAY 1819|1819-05-24|May 24, 1819|24th of May 1819|24-May-1819|1819/5/24|24.05.1819|"
    "18190524|1819-05-24T10:30:00+01:00|1819-05-24 04:15:00|Monday, 24 May 1819|1819年5月24日|"
    "+1819-05-24T00:00:00Z|ABT 24 MAY 1819|24 MAY 1819/1820",
    1819 + 243 / 365: "September 1819|Sept. 1819|1819-09|9/1819",
    1819: "1819|ABT    1819|c. 1819|1819?|1819/1820",
    1819.25: "1819.25",
    980: "980|1 JAN  980",
    -43: "-0043-01-01|-43.0",
    None: "10 JAN|BEF 1819|31 FEB 1819|24-May-19|1819-1901|soon",
}


def values(*cells, name="it", given=None):
    return parsed(pl.Series(cells), name, given, "a.csv").values.to_list()


@pytest.mark.parametrize("year", DATES)
def test_dates_as_people_write_them(year):
    cells = DATES[year].split("|")
    assert values(*cells, given="date") == pytest.approx([year] * len(cells))


def test_what_cannot_be_read_is_counted(caplog):
    found = parsed(pl.Series(["1 JAN 1900", "", "1901", "10 JAN"]), "born", None, "a.csv")
    assert (found.values.to_list(), found.is_date) == ([1900, None, 1901, None], True)
    assert "1 of 3 dates could not be read, such as '10 JAN'" in found.reading
    assert found.reading.partition("; ")[2] in caplog.text


def test_the_order_of_day_and_month_is_shown_by_the_column_or_said_by_the_user():
    second_of_january = pytest.approx(2001 + 1 / 365)
    assert values("02/01/2001", "31/01/2001")[0] == second_of_january
    assert values("01/02/2001", "01/31/2001")[0] == second_of_january
    assert values("01/02/2001", given="month-first") == [second_of_january]
    with pytest.raises(MollifierError, match=r"'01/02/2001', in which .* --types it=day-first"):
        values("01/02/2001", "03/04/2001")
    with pytest.raises(MollifierError, match="day first and others with the month first"):
        values("31/01/2001", "01/31/2001")


@pytest.mark.parametrize(
    "cells",
    [
        ("1234.5", "-2000"),
        ("1,234.5", "−2,000"),
        ("1.234,5", "-2.000"),
        ("1 234,5 €", "-2\xa0000"),
        ("$1,234.50", "($2,000)"),
        ("1.2345e3", "-$2000"),
    ],
)
def test_numbers_as_people_write_them(cells):
    assert values(*cells) == [1234.5, -2000]


def test_a_comma_that_could_be_either_is_not_guessed():
    with pytest.raises(MollifierError, match=r"'1,234', whose comma .* it=decimal-comma"):
        values("1,234", "7")
    assert values("1,234", given="number") == [1234]
    assert values("1,234", given="decimal-comma") == [1.234]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("birth_year", ["1819", "1901"], "date"),
        ("birth_weight", ["3400", "2900"], "number"),
        ("metres", ["1819", "1901"], "number"),
        ("when", ["1819", "5 May 1901"], "date"),
        ("height", ["1.5", "?", "unknown"], "number"),
        ("part", ["1234-56", "4321-99"], None),
        ("month", ["May", "June"], None),
    ],
)
def test_the_type_of_a_column(name, cells, kind):
    assert value_type(pl.Series(cells), name) == kind
