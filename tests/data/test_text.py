"""Delimited text as people save it: each form must give the clean file's record."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import regsysid as rs
from regsysid.data.bulk import read_in_bulk
from regsysid.data.options import Options

T = np.arange(12) / 2
U = np.array([1200.5, -35.25, 0.5, 8.0] * 3)
Y = np.array([20.125, 21.5, 19.75, 22.0, 23.25, 18.5] * 2)
HEADER = "Time (s),Heater (W),Outlet temp (°C)"
ROWS = [f"{t},{u},{y}" for t, u, y in zip(T, U, Y, strict=True)]
BODY = "\n".join(ROWS) + "\n"
CLEAN = f"{HEADER}\n{BODY}"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def among(line):
    return "\n".join([HEADER, *ROWS[:5], line, *ROWS[5:]])


def each_row(form):
    return "".join(form.format(t=t, u=u, y=y) + "\n" for t, u, y in zip(T, U, Y, strict=True))


FORMS = {
    "clean": CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Excel's UTF-8": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER + "\n" + each_row('"{t}","{u}","{y}"').replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "bars": CLEAN.replace(",", " | "),
    "aligned": "Time (s)   Heater (W)   Outlet temp (°C)\n" + each_row("{t:6} {u:12} {y:12}"),
    "spaces": "# Time [s] Heater [W] OutletTemp [°C]\n" + each_row("{t} {u} {y}"),
    "spaces and commas": "Time Heater OutletTemp\n" + each_row("{t} {u} {y}").replace(".", ","),
    "tabs to align": CLEAN.replace(",", "\t").replace("\t0.5", "\t\t0.5"),
    "NumPy's header": "# Time Heater OutletTemp\n" + BODY,
    "R's row names": "Time Heater OutletTemp\n"
    + "".join(f'"{k}" {row.replace(",", " ")}\n' for k, row in enumerate(ROWS, 1)),
    "dates between spaces": "Time Heater OutletTemp\n" + each_row("2024-03-14 10:00:0{t} {u} {y}"),
    "pandas' index": f",{HEADER}\n" + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS)),
    "title": f'Step test of the 5" pipe\n2024-03-14\n\n{CLEAN}',
    "metadata": f"sep=,\nOperator,Kim\nRate,2\nGain,10\nSamples,12\n\n{CLEAN}",
    "comments": f"# by Kim, Lee, and Sam\n{HEADER}\n# one, two, three\n{BODY}# end",
    "units row": f"Time,Heater,Outlet temp\ns,W,°C\n{BODY}",
    "group row": f",Plant,Plant\n{CLEAN}",
    "line break in a name": f'"Time\n(s)","Heater\n(W)","Outlet temp\n(°C)"\n{BODY}',
    "units in cells": "Time,Heater,Outlet temp\n" + each_row("{t} s,{u}W,{y} °C"),
    "milliseconds": "time_ms,Heater,Outlet temp\n"
    + "".join(f"{500 * k},{row.partition(',')[2]}\n" for k, row in enumerate(ROWS)),
    "typographic minus": CLEAN.replace("-", "−"),
    "accountant's minus": CLEAN.replace("-35.25", "(35.25)"),
    "Fortran": CLEAN.replace("1200.5", "1.2005D+03"),
    "notes": f"Note,{HEADER},More\n" + each_row('"ok, 2 of 3",{t},{u},{y},set to 5, then 6'),
    "trailing separators": CLEAN.replace("\n", ",\n") + ",,,\n,,,\n",
    "totals": CLEAN + "Total,3521.25,250.25\nExported by Kim\n",
    "last line cut": CLEAN + "6.0,12",
    "blank row": among(" "),
    "row commented out": among("# 2.2,7,7"),
    "header again": among(HEADER),
    "message": among("WiFi lost, retrying"),
    "units after a slash": f"t / s,Heater / W,Outlet temp in °C\n{BODY}",
    "named values": "Ready\n" + each_row("t:{t},Heater:{u},OutletTemp:{y}"),
    "named values with units": each_row("Time (s) = {t}  Heater = {u} W  Outlet temp = {y} C"),
    "a line a value": each_row(">t:{t}\n>Heater:{u}\n>OutletTemp:{y}"),
    "a program's log": each_row("2024-03-14 10:00:0{t}00 INFO Heater={u} OutletTemp={y}"),
    "statistics above": f"{HEADER}\nMin,-35.25,18.5\nStd dev,520,1.5\n,1,2\n{BODY}",
    "statistics below": f"{CLEAN}\nOvershoot,1,2\nRise time,3,4\n",
    "another table beside": "t,a,b,,t,Heater,Outlet temp\n" + each_row("{t}e1,1,2,,{t},{u},{y}"),
    "JSON lines": each_row('{{"t": {t}, "heater": {u}, "outlet temp": {y}}}'),
    "tuples": f"({HEADER.split(' (')[0]}, Heater, Outlet temp)\n" + each_row("({t}, {u}, {y})"),
    "serial monitor": "09:59:59.900 -> Heater,Outlet temp\n" + each_row("10:00:0{t}00 -> {u},{y}"),
    "stamped named values": each_row("[10:00:0{t}00] Heater={u} OutletTemp={y}"),
    "saved as one column": f'"{HEADER}"\n' + each_row('"{t},{u},{y}"'),
    "saved with semicolons after": CLEAN.replace("\n", ";;\n"),
    "cells as formulas": f"{HEADER}\n" + each_row('="{t}",="{u}",="{y}"'),
    "settings of each channel": "Model,MSO54\nRecord Length,12,12\nAttenuation,10,10\n"
    f"Vertical Units,V,V\nVertical Offset,0,0\nVertical Scale,1,2\nLabel,,\n{CLEAN}",
    "LabVIEW": "Samples\t12\t12\t\nDate\t2024/03/14\t2024/03/14\t\nX0\t0.0\t0.0\t\n"
    "Delta_X\t0.5\t0.5\t\n***End_of_Header***\t\t\t\nX_Value\tHeater\tOutlet temp\tComment\n"
    + each_row("\t{u}\t{y}"),
    "an increment in the header": "X,Heater,Outlet temp,Start,Increment,\n"
    "Sequence,Volt,Volt,-3.0e-03,5.0e-01\n"
    + "".join(f"{k},{u},{y},\n" for k, (u, y) in enumerate(zip(U, Y, strict=True))),
    "a row a tag": "Tag,Time,Value\n" + each_row("Heater,{t},{u}\nOutlet temp,{t},{y}\nMode,{t},A"),
    "a time a column": "Time,Heater,Time,Outlet temp\n" + each_row("{t}01,{u},{t},{y}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_record(saved, form):
    data = rs.read(saved(FORMS[form]), "heater", "Outlet Temp")
    assert data.dt == 0.5
    assert_array_equal(data.u, U)
    assert_array_equal(data.y, Y)


@pytest.mark.parametrize("form", ["clean", "Windows", "units row", "units in cells", "aligned"])
def test_names_and_units_are_kept(saved, form):
    signals = rs.read(saved(FORMS[form]), "Heater (W)", "outlettemp").signals
    assert (signals.outputs, signals.output_units) == (("Outlet temp",), ("°C",))


@pytest.mark.parametrize("above", ["", "A title\n", "# run 3 ok\n", "0,1,2\n", "x-axis,1,2\n"])
def test_no_row_of_data_is_taken_for_a_header(saved, above):
    names = ("1", "2") if "," in above else ("2", "3")
    data = rs.read(saved(above + BODY), *names, dt=0.5)
    assert_array_equal(data.u, U)
    assert_array_equal(data.y, Y)


@pytest.mark.parametrize(
    ("setting", "dt"),
    [
        ("# Sample rate: 500 Hz", 0.002),
        ("Sampling frequency (kHz),2.5", 0.0004),
        ("Sample Interval,2.0e-06", 2e-6),
        ("dt = 20 ms", 0.02),
        ("Sample time: 10:30:00", 1),
        ("Sample rate: 1,000 Hz", 1),
        ("Ts = 25 degC", 1),
    ],
)
def test_a_setting_gives_the_sampling_if_no_column_does(saved, setting, dt):
    assert rs.read(saved(f"{setting}\nu,y\n" + each_row("{u},{y}")), "u", "y").dt == dt
    assert rs.read(saved(f"{setting}\n{CLEAN}"), 2, 3).dt == 0.5


def test_tags_with_their_own_stamps_are_put_on_the_outputs_clock(saved):
    rows = [f"2024-03-14 10:0{k}:00,TI2.PV,{20 + k},degC,{'GB'[k == 6]}" for k in range(8)]
    rows += ["2024-03-14 09:12:41,FC1.OP,30,%,G", "2024-03-14 10:03:02,FC1.OP,45,%,G"]
    path = saved("\n".join(["DateTime,TagName,Value,Units,Quality", *rows]))
    data = rs.read(path, "fc1.op", "ti2.pv")
    assert (data.dt, data.outputs, data.signals.input_units) == (60, ("TI2.PV",), ("%",))
    assert_array_equal(data.u, [30] * 3 + [45] * 5)
    assert_array_equal(data.y, [20, 21, 22, 23, 24, 25, np.nan, 27])
    assert [column.name for column in rs.inspect(path).columns] == ["Time", "TI2.PV", "FC1.OP"]
    with pytest.raises(rs.DataError, match=r"Did you mean 'FC1\.OP'"):
        rs.read(path, "FC1.PO", "TI2.PV")


def test_columns_with_their_own_stamps_are_not_paired_by_row(saved):
    data = rs.read(saved("Time,u,Time,y\n0,5,0,1\n3,6,1,2\n,,2,3\n,,3,4\n,,4,5\n"), "u", "y")
    assert (data.dt, data.u.tolist(), data.y.tolist()) == (1, [5, 5, 5, 6, 6], [1, 2, 3, 4, 5])


def test_words_are_switch_positions_but_not_among_measurements(saved):
    path = saved("t,u,y\n0,Open,20.5\n1,Closed,21\n2,OPEN,open\n3,1,22\n4,0,23\n")
    assert rs.read(path, "u").u.tolist() == [1, 0, 1, 1, 0]
    with pytest.raises(rs.DataError, match="'y' holds 'open'"):
        rs.read(path, "u", "y")


def test_the_time_is_found_beside_an_oscilloscopes_settings(saved):
    text = "Record Length,12" + each_row(",,,{t},{u},{y},")[1:]
    data = rs.read(saved(text), 5, 6)
    assert data.dt == 0.5
    assert_array_equal(data.u, U)


def test_an_input_that_is_logged_when_it_changes_is_held(saved):
    data = rs.read(saved("t,u,y\n0,5,1\n1,,2\n2,,3\n3,6,4\n4,,5\n5,,6\n"), "u", "y")
    assert data.u.tolist() == [5, 5, 5, 6, 6, 6]


@pytest.mark.parametrize(
    ("marks", "line"),
    [
        (",.", line)
        for line in ["", ",,,", "{t},,{y},", "{t},{u},{y}", "{t},{u}", "{t},{u},{y},ok,7"]
    ]
    + [(",.", line) for line in ["# {t},{u},{y},ok", "{t},Bad,{y},ok", "t,u,y,Note", "x,y"]]
    + [(marks, "{t},{u},{y},ok") for marks in [",.", ";,", "\t.", " ."]]
    + [(";,", "{t},1'200.5,{y},ok")],
)
@pytest.mark.parametrize("dated", [False, True])
def test_a_long_file_reads_the_same_in_bulk(saved, monkeypatch, marks, line, dated):
    times = np.datetime64("2024-03-14T10:00:00") + np.arange(120) if dated else np.arange(120) / 2
    forms = [line if k == 60 else "{t},{u},{y},ok" for k in range(120)]
    rows = [form.format(t=times[k], u=U[k % 12], y=Y[k % 12]) for k, form in enumerate(forms)]
    text = "\r\n".join(["Run 7", "t,u,y,Note", *rows, "Exported by Kim"])
    path = saved(text.translate(str.maketrans(",.'", f"{marks}.")))
    plain = rs.read(path, "u", "y")
    monkeypatch.setattr("regsysid.data.bulk.END", 400)
    monkeypatch.setattr("regsysid.data.bulk._BLOCK", 1000)
    data = rs.read(path, "u", "y")
    assert (data.signals, data.notes) == (plain.signals, plain.notes)
    assert_array_equal(data.arrays, plain.arrays)
    if line in ("", "{t},{u},{y},ok", "{t},Bad,{y},ok"):
        assert read_in_bulk(path, Options()) is not None


def test_two_columns_are_found_among_hundreds(saved):
    values = np.random.default_rng(0).standard_normal((80, 400)).round(3)
    lines = [[f"tag{k}" for k in range(400)], *values.tolist()]
    data = rs.read(saved("\n".join(",".join(map(str, row)) for row in lines)), "tag7", "tag399")
    assert_array_equal([data.u, data.y], values.T[[7, 399]])


def test_inputs_can_be_read_alone(saved):
    data = rs.read(saved("Heater\n1,5\n2\n-3,25\n"), "Heater")
    assert_array_equal(data.u, [1.5, 2, -3.25])
    assert data.y.shape == (3, 0)


def test_another_encoding_can_be_named(saved):
    path = saved(f"Время,Мощность,Выход\n{BODY}".encode("cp1251"))
    assert rs.read(path, "мощность", "выход", encoding="cp1251").dt == 0.5


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#N/A", "#DIV/0!", "-", "Intf Shut", "-9999"])
def test_a_missing_value_is_not_read_as_a_number(saved, cell):
    data = rs.read(saved(CLEAN.replace("23.25", cell)), 2, 3)
    assert_array_equal(data.y, np.where(Y == 23.25, np.nan, Y))
    assert "2 samples of 'Outlet temp'" in data.notes[0]


@pytest.mark.parametrize("line", ["2.5,-35.252.7,1,4", "2.5,18.5"])
def test_a_torn_line_is_missing_rather_than_shifted(saved, line):
    data = rs.read(saved(CLEAN.replace(ROWS[5], line)), 2, 3)
    assert_array_equal(data.u, np.where(T == 2.5, np.nan, U))


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [("Quality", "Good", "Bad"), ("y_quality", 192, 0), ("Valid", True, False), ("y.Q", "G", "B")],
)
def test_samples_flagged_bad_are_missing(saved, header, good, bad):
    rows = "".join(f"{k},{k % 3},{bad if k == 4 else good},x\n" for k in range(9))
    data = rs.read(saved(f"u,y,{header},Note\n{rows}"), "u", "y")
    assert np.flatnonzero(np.isnan(data.y)).tolist() == [4]
    assert np.isnan(data.u[4]) == (not header.startswith("y"))


@pytest.mark.parametrize("header", ["Q", "Status", "Quality"])
def test_a_measurement_is_not_taken_for_flags(saved, header):
    scale = 0.9 if header == "Quality" else 1
    rows = "".join(f"{k},{k % 3},{scale * (k != 4)}\n" for k in range(9))
    assert not np.isnan(rs.read(saved(f"u,y,{header}\n{rows}"), "u", "y").y).any()


def test_repeated_names_are_told_apart_by_case_unit_or_number(saved):
    path = saved("t,T (K),T (°C),Flow,Flow\n0,1,2,3,4\n1,5,6,7,8\n2,1,2,3,4\n")
    data = rs.read(path, ["T (K)", "T (°C)"], 5)
    assert (data.inputs, data.u[0].tolist(), data.y[0]) == (("T (K)", "T (°C)"), [1, 2], 4)
    with pytest.raises(rs.DataError, match="4 for 'Flow', 5 for 'Flow'"):
        rs.read(path, "Flow")


def test_a_mark_that_could_be_either_needs_the_option(saved):
    path = saved("u\ty\n1,200\t5\n3,400\t6\n")
    with pytest.raises(rs.DataError, match=r"line 2.*'1,200'.*decimal="):
        rs.read(path, "u", "y")
    assert rs.read(path, "u", "y", decimal=",").u.tolist() == [1.2, 3.4]
    assert rs.read(path, "u", "y", decimal=".").u.tolist() == [1200, 3400]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of numbers"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (CLEAN.replace("Heater", "Heatre"), "Did you mean 'Heatre'"),
        (CLEAN.replace("Heater", "Heater power of rig 2"), "Did you mean 'Heater power of rig 2'"),
        (BODY, "a number from 1 to 3"),
        (CLEAN.replace("19.75", "broken"), "line 4: 'Outlet temp' holds 'broken'"),
        (CLEAN.replace("19.75", "1.2.3"), "line 4: 'Outlet temp' holds '1.2.3'"),
        ("Heater,Outlet temp\nabout 1,2\n3,4\n5,6\n7,8", "line 2: 'Heater' holds 'about 1'"),
        ("Heater,Outlet temp\n1 W,2\n3 kW,4\n", "earlier cells are in W"),
        (CLEAN.replace(".", ","), "semicolons"),
        (f'{HEADER}\n"{BODY}"', "quotation mark"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(rs.DataError, match=message):
        rs.read(saved(content), "Heater", "Outlet temp")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(rs.DataError, match="no file"):
        rs.read(tmp_path / "none.csv", 1, 2)
    with pytest.raises(rs.DataError, match="not a file"):
        rs.read(tmp_path, 1, 2)


def test_a_file_past_the_limit_is_refused_unread(saved, monkeypatch):
    monkeypatch.setattr("regsysid.data.sources.MAX_FILE_BYTES", 100)
    with pytest.raises(rs.DataError, match=r"limit is 100\. Convert it to Parquet"):
        rs.read(saved(CLEAN), 2, 3)


def test_several_files_are_several_experiments(tmp_path):
    paths = [tmp_path / name for name in "abcd"]
    swapped = "Outlet temp,Heater,Time\n" + each_row("{y},{u},{t}")
    texts = [CLEAN, swapped, CLEAN.replace("(s)", "(min)"), CLEAN.replace("(W)", "(kW)")]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    assert_array_equal(rs.read(paths[:2], "Heater", "Outlet temp").y, [Y, Y])
    with pytest.raises(rs.DataError, match="sampled alike"):
        rs.read(paths[:3], "Heater", "Outlet temp")
    with pytest.raises(rs.DataError, match="in W in a, and in kW in d"):
        rs.read(paths[::3], "Heater", "Outlet temp")


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(4, 60),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " .", " ,"]),
    style=st.sampled_from(["{:.2f}", "{:.6e}", "{:+.4f}", "{!r}", "{:.0f}"]),
    title=st.sampled_from(["", "Run 7\n\n", "# logger v1.2, build 3\n", "Samples: 60\n"]),
    headed=st.booleans(),
    quote=st.sampled_from(["", '"']),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_dialect_reads_back_what_was_written(
    saved, seed, rows, marks, style, title, headed, quote, end, encoding
):
    generator = np.random.default_rng(seed)
    values = generator.standard_normal((rows, 3)) * 10.0 ** generator.integers(-1, 5, 3)
    cells = [[style.format(x) for x in row] for row in values.tolist()]
    table = [["Débit", "Level", "µ"]] * headed + cells
    lines = [marks[0].join(quote + x.replace(".", marks[1]) + quote for x in row) for row in table]
    path = saved((title + "\n".join(lines)).replace("\n", end).encode(encoding))
    data = rs.read(path, ["débit", "µ"] if headed else [1, 3], 2)
    assert_array_equal(np.c_[data.u[:, 0], data.y, data.u[:, 1]], np.array(cells, dtype=float))


@settings(max_examples=60)
@given(
    st.sampled_from([form for form in FORMS.values() if isinstance(form, str)]),
    st.lists(
        st.tuples(st.integers(0, 300), st.integers(0, 80), st.text('01,;.:" \n#e-', max_size=4))
    ),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(saved, text, edits):
    for place, length, inserted in edits:
        text = text[:place] + inserted + text[place + length :]
    for call in (lambda path: len(rs.read(path, 2, 3)), lambda path: rs.inspect(path).rows):
        try:
            assert call(saved(text)) > 0
        except rs.DataError as error:
            assert "log.csv" in str(error) or "chosen twice" in str(error)
