from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from mollifier.datalog._graph.notation import notation_of, written
from mollifier.datalog._reading import read


def write(cells, kind, value):
    frame = pl.DataFrame({"id": [f"row{n}" for n in range(len(cells))], "x": cells})
    column = read([], nodes=frame, types={"x": kind}).tables[0].column("x")
    [rounded], [text] = written(notation_of(column), np.array([value]))
    again = read([], nodes=frame.vstack(pl.DataFrame({"id": "new", "x": text})), types={"x": kind})
    assert again.tables[0].column("x").values[-1] == rounded
    return text


@pytest.mark.parametrize(
    ("cells", "kind", "value", "text"),
    [
        (["3", "14", "15"], "number", 9.6, "10"),
        (["3", "14", "15"], "number", -0.2, "0"),
        (["18.0", "15.0", "26.0"], "number", 17.4, "17.0"),
        (["7.50", "12.25", "3.10"], "number", 8.0013, "8.00"),
        (["7.5", "12.25", "3", "4.75"], "number", 8.5013, "8.5"),
        (["0.0"] * 40 + ["5.76", "5.54"], "number", 5.7612, "5.76"),
        (["$1,200.00", "$85.50", "($3.25)"], "number", 12345.678, "$12,345.68"),
        (["$1,200.00", "$85.50", "($3.25)"], "number", -7.0, "($7.00)"),
        (["1.250,50 €", "980,00 €", "12,25 €"], "decimal-comma", 2000.4, "2.000,40 €"),
        (["12%", "7%", "31%"], "number", 20.2, "20%"),
        (["1 200", "35 000", "12"], "number", 1234567.0, "1 234 567"),
        (["1.5e-07", "2.0e-08", "3.1e-06"], "number", 4.26e-07, "4.3e-07"),
        (["0.30000000000000004", "0.7123456789012", "0.1"], "number", 1 / 3, "0.333333"),
        (["26.6832008361816", "45.2008018494", "33.36750"], "number", 28.329812, "28.3298"),
        (["40.712776", "40.730610", "40.650002"], "number", 40.70000049, "40.700000"),
    ],
)
def test_a_number_is_written_as_its_column_writes_them(cells, kind, value, text):
    assert write(cells, kind, value) == text


@pytest.mark.parametrize(
    ("cells", "kind", "text"),
    [
        (["2019-03-26", "2020-11-02"], "date", "2021-09-04"),
        (["2019-03-26 16:21:11", "2020-11-02 03:04:05"], "date", "2021-09-03 15:07:40"),
        (["2019-03-26 00:00:00", "2020-11-02 00:00:00"], "date", "2021-09-04 00:00:00"),
        (["2019-03-26T16:21+02:00", "2020-11-02T01:04+02:00"], "date", "2021-09-03T17:08+02:00"),
        ([f"2019-03-0{day} 12:00" for day in "123"], "date", "2021-09-03 12:00"),
        (["26.03.2019", "02.11.2020"], "day-first", "04.09.2021"),
        (["3/26/2019", "11/2/2020"], "month-first", "9/4/2021"),
        (["3/26/2019 4:21 PM", "11/2/2020 9:05 AM"], "month-first", "9/3/2021 3:08 PM"),
        (["26 MAR 1819", "2 NOV 1820", "ABT 1700"], "date", "4 SEP 2021"),
        (["March 21st, 2019", "November 2nd, 2020"], "date", "September 4th, 2021"),
        (["2019-03", "2020-11"], "date", "2021-09"),
        (["1819", "1950"], "date", "2022"),
        (["2019", "2019.25", "2020.5", "2020.75"], "date", "2021.75"),
        (["2019.000", "2019.083", "2020.667", "2020.917"], "date", "2021.667"),
        (["2019.0", "2019.1"], "date", "2022.0"),
        (["2019-03-26 16:21:11.845", "2020-11-02 03:04:05.337"], "date", "2021-09-03 15:07:40.000"),
        (["20190326", "20201102"], "date", "20210904"),
    ],
)  # fmt: skip
def test_a_date_is_written_as_its_column_writes_them(cells, kind, text):
    assert write(cells, kind, datetime(2021, 9, 3, 15, 7, 40, tzinfo=UTC).timestamp()) == text
