"""Files, read by Spark."""

import bz2
import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tables import SHARED_DATA, needs_shared_data

from trustrec_spark import ingest
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import rows
from trustrec_spark.ingest.kinds import Input

EVENING = datetime(2024, 3, 10, 20, 30, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 3, 10, tzinfo=UTC).timestamp()


@pytest.fixture
def load(spark, tmp_path):
    """Checks one input, in a time zone whose clocks change on the day of EVENING."""

    def load(content=None, name="ratings", path=None, **told):
        if content is not None:
            path = path or tmp_path / "input [1] 100%.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        chosen = getattr(InputSettings(**{name: told}), name)
        return rows.load(spark, str(path), Input(name, "file", chosen))

    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    yield load
    spark.conf.set("spark.sql.session.timeZone", zone)


def kept(loaded, *columns):
    return sorted(
        map(tuple, loaded.kept.select(*columns or ("user_id", "item_id", "value")).collect())
    )


def test_a_folder_of_files_saved_in_different_ways_reads_as_one(spark, load, tmp_path):
    (tmp_path / "day=2").mkdir()
    saved = {
        "a.csv": b"\xef\xbb\xbfuser,item,rating\r\n007 , a ,4.5\r\n,,\r\n\r\nuser,item,rating\r\n",
        "b.csv.gz": gzip.compress(b'Export of Monday\nuser,item,rating\n"7","b,""c""",2\n'),
        "c.csv.bz2": bz2.compress(b"NA,c,5\r"),
        "day=2/d.csv": b"Rating;Item;User\n3,5;d;null\n",
        "e.dat": b"user::item::rating\n8::e::1\n",
        "f.txt": b'user   item rating\n 9  "f \\"g\\""   1\n',
        "empty.csv": b"",
        "_SUCCESS": b"not,data,1\n",
    }
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
    loaded = load(path=tmp_path)
    assert kept(loaded) == [
        ("007", "a", 4.5), ("7", 'b,"c"', 2), ("8", "e", 1), ("9", 'f "g"', 1),
        ("NA", "c", 5), ("null", "d", 3.5),
    ]  # fmt: skip
    assert not loaded.rejected
    assert len(ingest.listing(spark, "ratings", str(tmp_path))) == 7
    assert kept(load(path=tmp_path / "[ab].csv*"), "user_id") == [("007",), ("7",)]


def test_line_breaks_in_quotes_are_read_beyond_the_sample(load):
    filler = "".join(f"u{n},i,3,plain\n" for n in range(6000))
    ending = 'a,i,1,"Great\nb,i,2,fine\nc,i,4,"two\nz,i,5,lines"\nd,i,5,\n'
    loaded = load("user,item,rating,review\n" + filler + ending)
    assert kept(loaded)[:4] == [("b", "i", 2), ("c", "i", 4), ("d", "i", 5), ("u0", "i", 3)]
    assert (loaded.usable, loaded.rejected) == (6003, {"a quote is never closed": 1})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_set_encoding_is_used(load, encoding):
    content = "user,item,rating\r\nZoë,€5 mug,4\r\n".encode(encoding)
    assert kept(load(content, encoding=encoding)) == [("Zoë", "€5 mug", 4)]


def test_each_unusable_row_is_rejected_with_its_reason(load):
    bad = {
        b",i,3,": "no user_id",
        b"u,,3,": "no item_id",
        b"u,caf\xe9,3,": "an id does not decode",
        b"u,i,good,": "the rating is not a finite number",
        b"u,i,NaN,": "the rating is not a finite number",
        b"u,i,1e999,": "the rating is not a finite number",
        b"u,i,4d,": "the rating is not a finite number",
        b"u,i,6,": "off the scale",
        b"u,i,3,yesterday": "the time is not a time",
        b"u,i,3,2024-02-31": "the time is not a time",
        b"u,i,3,5,2024-01-31": "too many fields",
    }
    content = b"\n".join([b"user,item,rating,date", b"u,i,3,NULL", *bad])
    loaded = load(content, scale=(1, 5), max_rejected=1)
    found = dict(loaded.frame.where("reason IS NOT NULL").select("row", "reason").collect())
    assert found == {row.decode(errors="replace"): reason for row, reason in bad.items()}
    assert kept(loaded, "user_id", "time") == [("u", None)]
    with pytest.raises(InputError, match=r"10 of 12 rows are malformed.*10%.*u,i,"):
        load(content)


def test_times_in_any_form_are_the_same_moment(load):
    evening = [
        "1710102600", "1710102600000", "1710102600000000000", "1710102600.0",
        "2024-03-10 20:30:00", "2024-03-10T20:30", "2024-03-10T20:30:00Z",
        "2024-03-10T22:30:00.000+02:00", "2024-03-10 20:30:00 UTC", "2024/03/10 20:30",
        "10/3/2024 20:30", "10.03.24 20:30:00", "10/03/2024 8:30 PM", "10-Mar-24 20:30",
        "March 10, 2024 8:30:00 pm",
    ]  # fmt: skip
    midnight = ["2024-03-10", "10/03/2024", "10 Mar 2024", "10/3/2024 12:00 AM"]
    expected = dict.fromkeys(evening, EVENING) | dict.fromkeys(midnight, MIDNIGHT)
    content = "user;item;date\n" + "".join(f"{text};i;{text}\n" for text in expected)
    loaded = load(content, "purchases", date_order="day-first")
    assert dict(kept(loaded, "user_id", "time")) == expected


@pytest.mark.parametrize("text", ["45361", "20240310"])
def test_dates_that_look_like_numbers(load, text):
    assert kept(load(f"user,item,date\nu,i,{text}\n", "purchases"), "time") == [(MIDNIGHT,)]


def test_a_date_beyond_the_sample_settles_the_order(load):
    loaded = load("u,i,3,3/10/2024\n" * 6000 + "u,i,3,3/13/2024\n")
    assert kept(loaded, "time")[0] == (MIDNIGHT,)


def test_numbers_as_accountants_write_them(load):
    expected = {"2,5": 2.5, "1.200": 1200, "1 200,5": 1200.5, "(3)": -3, "3-": -3, "−3": -3}
    content = "user;item;qty\n" + "".join(f"{text};i;{text}\n" for text in expected)
    assert dict(kept(load(content, "purchases"), "user_id", "value")) == expected


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_parquet_from_pandas(spark, load, tmp_path, unit):
    before = spark.conf.get("spark.sql.legacy.parquet.nanosAsLong")
    when = pd.Series(["2024-03-10 20:30"] * 2, dtype=f"datetime64[{unit}]")
    frame = pd.DataFrame({"CustomerID": [17850, None], "sku": ["a", "b"], "date": when})
    (tmp_path / "below").mkdir()
    frame[:1].to_parquet(tmp_path / "below" / "part")
    frame[1:].to_parquet(tmp_path / "part")
    loaded = load(name="purchases", path=tmp_path)
    assert kept(loaded, "user_id", "item_id", "time") == [(17850.0, "a", EVENING)]
    assert loaded.rejected == {"no customer": 1}
    assert spark.conf.get("spark.sql.legacy.parquet.nanosAsLong") == before


def test_an_id_in_a_parquet_folder_name_stays_as_written(load, tmp_path):
    (tmp_path / "user_id=007").mkdir()
    pd.DataFrame({"item": [1], "rating": [3]}).to_parquet(tmp_path / "user_id=007" / "a")
    assert kept(load(path=tmp_path)) == [("007", 1, 3)]
    pd.DataFrame({"item": ["x"], "rating": [3]}).to_parquet(tmp_path / "user_id=007" / "b")
    with pytest.raises(InputError, match="different types"):
        load(path=tmp_path)


MANY = "".join(f"{n},{n * 7919 % 10007},3\n" for n in range(40_000)).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", b"", "empty"),
        ("short.csv.gz", gzip.compress(MANY)[:200], "cannot be read"),
        ("long.csv.gz", gzip.compress(MANY)[:-200], "cannot be read"),
        ("plain.csv.gz", MANY, "cannot be read"),
        ("cut.parquet", pd.DataFrame({"user": [1]}).to_parquet()[:-20], "cannot be read"),
        ("id.csv", b"x" * 1001 + b",i,3\n" + MANY, "limit of 1,000 characters"),
        ("line.csv", MANY + b"u,i," + b"3" * 10**6, "limit of 1,000,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_oversized_file_is_refused(load, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load(content, path=tmp_path / name)


def test_a_missing_file_and_a_table_format_are_refused(load, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load(path=tmp_path / "absent.csv")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        load(path=tmp_path)


def test_a_refusal_shows_no_credentials(spark):
    with pytest.raises(InputError, match="cannot be read") as refusal:
        ingest.read(spark, ingest.Inputs("nofs://key:hunter2@bucket/r.csv"), InputSettings())
    assert "hunter2" not in str(refusal.value)


def test_a_file_system_that_only_hadoop_knows(spark, load, tmp_path):
    (tmp_path / "r.csv").write_text("u,i,3\n")
    mount = "fs.viewfs.mounttable.shop.link./data"
    spark.conf.set(mount, tmp_path.as_uri())
    try:
        assert kept(load(path="viewfs://shop/data/*.csv")) == [("u", "i", 3)]
    finally:
        spark.conf.unset(mount)


WORDS = st.text("ab7é,;| \"'\\\n", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(max_examples=4, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    st.lists(st.tuples(WORDS, WORDS, st.sampled_from(["1", "4.5", "x"])), min_size=25, max_size=40),
    st.sampled_from(",;\t| "),
)
def test_any_table_reads_back_and_every_row_is_accounted_for(
    spark, tmp_path_factory, table, separator
):
    table = [*table, ("u", "i", "1"), ("u", "i", "4.5")]
    out, path = io.StringIO(), tmp_path_factory.mktemp("any") / "r.csv"
    csv.writer(out, delimiter=separator).writerows([("user", "item", "rating"), *table])
    path.write_bytes(out.getvalue().encode())
    told = InputSettings(ratings={"max_rejected": 1})
    data = ingest.read(spark, ingest.Inputs(str(path)), told)
    good = sorted((user, item, float(value)) for user, item, value in table if value != "x")
    expected = {(user, item): value for user, item, value in good}
    users, items = (dict(row[:2] for row in t.collect()) for t in (data.users, data.items))
    assert {(users[e.user], items[e.item]): e.rating for e in data.events.collect()} == expected
    facts = json.loads(data.facts.model_dump_json())["sources"]["ratings"]
    counts = [len(table), len(expected), len(good) - len(expected), len(table) - len(good)]
    assert [facts[key] for key in ("rows", "used", "merged", "rejected")] == counts
    assert data.rejected.count() == facts["rejected"]


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "path", "cure", "usable"),
    [
        ("ratings", "as-saved/bx-quoted-noheader.csv", None, 39_267),
        ("ratings", "as-saved/movietweetings-ratings.dat", None, 103_328),
        ("ratings", "as-saved/tripadvisor-v2.csv", None, 14_175),
        ("ratings", "ciaodvd/movie-ratings.txt", {"columns": {"rating": 5}}, 72_665),
        ("purchases", "as-saved/retail-*.csv", {"date_order": "day-first"}, 7_709),
    ],
)
def test_published_files(load, name, path, cure, usable):
    if cure:
        with pytest.raises(InputError, match=f"--set {name}.{next(iter(cure))}"):
            load(name=name, path=SHARED_DATA / path)
    assert load(name=name, path=SHARED_DATA / path, **cure or {}).usable == usable
