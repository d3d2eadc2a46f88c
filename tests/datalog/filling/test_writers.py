import csv
import gzip
import io
import re
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings, strategies as st
from polars.testing import assert_frame_equal

from mollifier import datalog
from mollifier.datalog._filling.writers.copies import Copies
from mollifier.datalog._filling.writers.frames import edited_frame
from mollifier.errors import MollifierError

DAY = datetime(2021, 9, 3, tzinfo=UTC).timestamp()
SHEET = "xl/worksheets/sheet1.xml"
PLAIN = "id,town,size,age\nann,Ayr,1.5,30\nbob,<|Ayr>,2.5,41\ncy,Ayr,<|7.3>,52\n"
VALUES = {"town": "Ayr", "size": 7.26, "age": 44.2}


def before_and_after(text):
    """The two texts of one in which `<old|new>` stands for a cell that is filled."""
    return (re.sub(r"(?s)<([^|]*)\|(.*?)>", group, text) for group in (r"\1", r"\2"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", PLAIN),
        ("a.csv", PLAIN.replace("\n", "\r\n").removesuffix("\r\n")),
        ("a.csv", PLAIN.replace("\n", "\r")),
        ("a.tsv", PLAIN.replace(",", "\t")),
        ("a.csv", "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",")),
        ("a.csv", "\ufeffStaff in May\n\n" + PLAIN.replace("cy", "\n# a note\n,,,\ncy")),
        ("a.csv", PLAIN.replace("<|", "<NULL|").replace("Ayr,1.5", "Ayr ,01.5")),
        ("a.csv", PLAIN.replace("<|", "<?|").replace(",", ", ")),
        ("a.csv", PLAIN.replace("Ayr", '"Ayr"').replace('<|"', '<""|"')),
        ("a.csv", PLAIN.replace("ann", '"an,""n""\n\nx"').replace("bob", '"b,\r\nb"')),
        ("a.csv", PLAIN + "di,Ayr<|,7.3,44>\ned,Ayr,2.5,<|44>"),
        ("a.tsv", PLAIN.replace(",", "\t").replace("bob", '"b\t\nb"').replace("cy", 'c"y')),
        ("a.md", "| id | town | size | age |\n|--|--|--|--|\n| ann | Ayr | 1.5 | 30 |\n"
                 "| b\\|b | <|Ayr> | 2.5 | <|44> |\n| cy | Ayr | 3.5 | 52 |\n"),
        ("a.jsonl", '{"id": "ann", "town":"Ayr", "size": 1.50, "age": 30}\n\n'
                    '{"id": "bob", "town":<null|"Ayr">, "size": 2.5e0<|, "age": 44>}\n'
                    '{"id": "cy", "town":"Ayr", "size": <null|7.3>, "age": 52}\n'),
        ("a.json", '[\n {"id": "ann", "town": "Ayr", "size": 1.5, "age": 30},\n'
                   ' {"id": "bob", "town": "Ayr", "size": <null|7.3>, "age": 31}\n]'),
    ],
)  # fmt: skip
def test_only_the_empty_cells_of_a_text_file_change(name, text, tmp_path, write_copy):
    before, after = before_and_after(text)
    (source := tmp_path / name).write_bytes(before.encode())
    assert (
        write_copy(source, tmp_path / f"out{source.suffix}", VALUES).read_bytes() == after.encode()
    )
    assert source.read_bytes() == before.encode()


@pytest.mark.parametrize(
    ("codec", "mark", "named", "town"),
    [
        ("utf-16-le", "\ufeff", None, "Århus"),
        ("utf-16-be", "\ufeff", None, "Århus"),
        ("cp1252", "", "windows-1252", "Århus"),
        ("cp932", "", "shift_jis", "ポート"),
    ],
)
def test_a_copy_has_its_sources_encoding(codec, mark, named, town, tmp_path, write_copy):
    before, after = (t.encode(codec) for t in before_and_after(mark + PLAIN.replace("Ayr", town)))
    (source := tmp_path / "a.csv.gz").write_bytes(gzip.compress(before))
    values = VALUES | {"town": town}
    assert write_copy(source, tmp_path / "b.csv", values, encoding=named).read_bytes() == after
    packed = write_copy(source, tmp_path / "b.csv.gz", values, encoding=named)
    assert gzip.decompress(packed.read_bytes()) == after


WORDS = st.text('ab,;" \n', max_size=5).map(lambda word: f"x{word}y")


@settings(max_examples=10)
@given(
    st.lists(st.tuples(WORDS, WORDS | st.just("")), min_size=1, max_size=5), WORDS, st.booleans()
)
def test_a_csv_parser_finds_the_new_cells(tmp_path_factory, write_copy, rows, town, quoting):
    rows = [(f"r{n}", *row, "1") for n, row in enumerate([("a", town), *rows])]
    text = io.StringIO()
    csv.writer(text, quoting=int(quoting)).writerows([("id", "note", "town", "n"), *rows])
    (source := tmp_path_factory.mktemp("csv") / "a.csv").write_bytes(text.getvalue().encode())
    out = write_copy(source, source.with_stem("b"), {"town": town}, types="town=category")
    with out.open(newline="") as file:
        assert list(csv.reader(file))[1:] == [[a, b, c or town, d] for a, b, c, d in rows]


def test_only_an_earlier_copy_is_replaced(tmp_path, write_copy):
    before, after = before_and_after(PLAIN)
    (source := tmp_path / "may.csv").write_text(before)
    (june := tmp_path / "june.csv").write_text(after.replace("5", "6"))
    for _ in range(2):
        write_copy(source, tmp_path / "out.csv", VALUES)
    with pytest.raises(MollifierError, match="is not a filled copy"):
        write_copy(source, june, VALUES)
    assert write_copy(source, june, VALUES, force=True).read_text() == after
    with pytest.raises(MollifierError, match="would overwrite the input"):
        write_copy(source, source, VALUES, force=True)
    with pytest.raises(MollifierError, match=r"End the name with \.csv"):
        write_copy(source, tmp_path / "out.parquet", VALUES)


def test_a_source_that_changes_meanwhile_is_not_copied(tmp_path):
    (source := tmp_path / "a.csv").write_text(next(before_and_after(PLAIN)))
    copies = Copies(datalog.read(source).tables, [source], None)
    source.write_text("id\n")
    with pytest.raises(MollifierError, match="has changed since it was read"):
        copies.write([], tmp_path / "b.csv", False)


def typed(last):
    """A frame of many types, whose last row is given by `last(value)`."""
    columns = {
        "small": ([1, 5], 44, pl.Int8),
        "single": ([1.5, 2.5], 7.3, pl.Float32),
        "exact": ([Decimal("1.25"), Decimal("2.75")], Decimal("7.26"), pl.Decimal(6, 2)),
        "flag": ([True, False], True, pl.Boolean),
        "grade": (["b", "b"], "b", pl.Enum(["a", "b"])),
        "town": (["Ayr", "Ayr"], "Ayr", pl.Categorical),
        "day": ([date(2020, 1, 2), date(2020, 3, 4)], date(2021, 9, 3), pl.Date),
        "at": (
            [datetime(2020, 1, 2, 3, 4, tzinfo=UTC), datetime(2020, 1, 5, 3, 5, tzinfo=UTC)],
            datetime(2021, 9, 3, tzinfo=UTC),
            pl.Datetime("ms", "UTC"),
        ),
        "year": ([1990, 2001], 2022, pl.Int32),
        "price": (["$1.50", "$2.25"], "$7.26", pl.String),
    }
    cells = [pl.Series(n, [*old, last(new)], kind) for n, (old, new, kind) in columns.items()]
    frame = pl.DataFrame([pl.Series("id", ["ann", "bob", "cy"]), *cells])
    return frame.with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))


TYPED = dict.fromkeys(["single", "exact", "price"], 7.26) | dict.fromkeys(
    ["day", "at", "year"], DAY
)
TYPED |= {"small": 44.2, "flag": "true", "grade": "b", "town": "Ayr"}


def test_parquet_keeps_its_types(tmp_path, write_copy):
    typed(lambda _: None).write_parquet(source := tmp_path / "a.parquet")
    for _ in range(2):
        out = write_copy(source, tmp_path / "b.parquet", TYPED)
    assert_frame_equal(pl.read_parquet(out), typed(lambda new: new))


@pytest.mark.parametrize("extension_types", [False, True])
def test_a_pandas_frame_keeps_its_types_and_its_index(extension_types, edits_for):
    frame, expected = (
        typed(last).to_pandas(use_pyarrow_extension_array=extension_types).set_index("id")
        for last in (lambda _: None, lambda new: new)
    )
    before, facts = frame.copy(), datalog.read(frame)
    values = TYPED | {"flag": facts.tables[0].column("flag").values[0]}
    filled = edited_frame(frame, edits_for(facts, Copies([], [], None), values))
    pd.testing.assert_frame_equal(filled, expected.astype(frame.dtypes))
    pd.testing.assert_frame_equal(frame, before)


def test_parquet_from_pandas_opens_with_its_index_and_types(tmp_path, write_copy):
    frame = pd.DataFrame({"town": ["Ayr", None, "Ayr"], "age": [30, 41, None], "n": [1, 2, 3]})
    frame = frame.astype({"town": "category", "age": "Int16"}).set_axis(
        pd.Index([*"abc"], name="id")
    )
    frame.to_parquet(source := tmp_path / "a.parquet")
    filled = pd.read_parquet(write_copy(source, tmp_path / "b.parquet", VALUES))
    pd.testing.assert_frame_equal(filled, frame.fillna({"town": "Ayr", "age": 44}))


def test_a_workbook_keeps_its_formulas_results_styles_and_charts(tmp_path, write_copy):
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        sheet, day = book.add_worksheet("Staff"), book.add_format({"num_format": "d mmm yyyy"})
        sheet.write("C2", "Staff in May", book.add_format({"bold": True}))
        sheet.write_row("C4", ["id", "town", "size", "hired", "double"])
        for row, name in enumerate(["ann", "bob", "cy", "di", "ed"], 4):
            sheet.write(row, 2, name)
            if name in ("ann", "bob", "ed"):
                sheet.write_string(row, 3, "=1+1")
                sheet.write(row, 4, row + 0.5)
                sheet.write_datetime(row, 5, datetime(2020, 1, row), day)
            sheet.write_formula(row, 6, f"=2*E{row + 1}", None, 2 * row + 1)
        sheet.write_formula("E8", "=NA()", None, "#N/A")
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Staff!$E$5:$E$6"})
        sheet.insert_chart("J2", chart)
        sheet.insert_textbox("J20", "A shape")
    for _ in range(2):
        out = write_copy(source, tmp_path / "b.xlsx", {"town": "=1+1", "size": 7.26, "hired": DAY})
    sheet = openpyxl.load_workbook(out)["Staff"]
    assert [cell.value for cell in sheet[7][2:]] == [
        "cy",
        "=1+1",
        7.3,
        datetime(2021, 9, 3),
        "=2*E7",
    ]
    assert (sheet["D7"].data_type, sheet["F7"].number_format) == ("s", "d mmm yyyy")
    assert (sheet["E8"].value, sheet["C2"].font.bold, len(sheet._charts)) == ("=NA()", True, 1)
    assert openpyxl.load_workbook(out, data_only=True)["Staff"]["G5"].value == 9
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(out) as new:
        changed = {name for name in old.namelist() if old.read(name) != new.read(name)}
    assert changed <= {"xl/workbook.xml", "xl/worksheets/sheet1.xml"}


@pytest.mark.parametrize("saved_by", ["openpyxl", "a program that uses a prefix and no addresses"])
def test_a_workbooks_new_cells_have_their_columns_types(saved_by, tmp_path, write_copy):
    book = openpyxl.Workbook()
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    rows = [["ann", True, datetime(2020, 1, 2, 3, 4), 1990, "$7", "a<b"]]
    rows += [["bob", False, datetime(2020, 3, 4, 5, 6), 2001, "$9", "a<b"], ["cy"], ["di"]]
    for row in [["id", "flag", "at", "year", "price", "town"], *rows]:
        book.active.append(["=1", *row])  # A formula with no result, which is not read.
    book.active.merge_cells("C5:G5")
    book.save(source := tmp_path / "a.xlsx")
    if saved_by != "openpyxl":
        with zipfile.ZipFile(source) as old:
            parts = {name: old.read(name) for name in old.namelist()}
        xml = re.sub(rb"<(/?)", rb"<\1x:", re.sub(rb' r="\w+"', b"", parts[SHEET]))
        with zipfile.ZipFile(source, "w") as new:
            for name, data in (parts | {SHEET: xml.replace(b"xmlns=", b"xmlns:x=")}).items():
                new.writestr(name, data)
    values = {"flag": "true", "at": DAY, "year": DAY, "price": 8.2, "town": "a<b"}
    out = write_copy(source, tmp_path / "b.xlsx", values)
    *_, cy, di = openpyxl.load_workbook(out).active.iter_rows(min_col=3, values_only=True)
    assert (cy, set(di)) == ((True, datetime(2021, 9, 3), 2022, "$8", "a<b"), {None})


def test_a_folder_comes_back_as_a_folder(tmp_path, write_copy):
    (source := tmp_path / "export").mkdir()
    (source / "towns.csv").write_text("id,name,size\n1,Ayr,5\n2,Ely,6\n3,Rye,9\n")
    people = pl.DataFrame(
        {"id": [1, 2, 3, 4], "town_id": [1, 2, None, 1], "age": [9, None, 7, None]}
    )
    (source / "people").mkdir()
    for number in (0, 1):
        people.slice(2 * number, 2).write_parquet(source / "people" / f"part-{number}.parquet")
    for _ in range(2):
        out = write_copy(source, tmp_path / "out", {"people.town_id": "towns/3", "people.age": 8})
    assert (out / "towns.csv").read_bytes() == (source / "towns.csv").read_bytes()
    expected = people.with_columns(pl.col("town_id").fill_null(3), pl.col("age").fill_null(8))
    assert_frame_equal(pl.read_parquet(out / "people"), expected)
    for wrong in (source, source / "filled", tmp_path / "out.csv"):
        with pytest.raises(MollifierError, match="folder"):
            write_copy(source, wrong, {}, force=True)
