"""Files, read by Spark."""

import bz2
import csv
import gzip
import io
import os
import random
import re
from datetime import UTC, datetime

import pandas as pd
import pytest
from tables import SHARED_DATA, needs_shared_data

from trustrec_spark import ingest
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import rows
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.questions import asking
from trustrec_spark.schemas import KINDS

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
        with asking([source := Input(name, "file", chosen)]):
            return rows.load(spark, str(path), source)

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
        b"u,i,NaN,": "the rating is blank",
        b"u,i,1.2.3,": "the rating is not a finite number",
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
    with pytest.raises(InputError, match=r"11 of 13 rows are malformed.*10%.*u,i,"):
        load(content)


def test_times_in_any_form_are_the_same_moment(load):
    evening = [
        "1710102600", "1710102600000", "1710102600000000000", "1710102600.0",
        "2024-03-10 20:30:00", "2024-03-10T20:30", "2024-03-10T20:30:00Z",
        "2024-03-10T22:30:00.000+02:00", "2024-03-10 20:30:00 UTC", "2024/03/10 20:30",
        "10/3/2024 20:30", "10.03.24 20:30:00", "10/03/2024 8:30 PM", "10-Mar-24 20:30",
        "March 10, 2024 8:30:00 pm", "2024-03-10 15:30:00-05", "2024-03-10T21:30:00+0100",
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


MANY = "".join(f"{n // 8},{n * 7919 % 10007},3\n" for n in range(40_000)).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", b"", "empty"),
        ("short.csv.gz", gzip.compress(MANY)[:200], "cannot be read"),
        ("long.csv.gz", gzip.compress(MANY)[:-200], "cannot be read"),
        ("plain.csv.gz", MANY, "cannot be read"),
        ("cut.parquet", pd.DataFrame({"user": [1]}).to_parquet()[:-20], "cannot be read"),
        ("commas.csv", MANY + b"," * 10**7 + b"x", "limit of 1,000,000 characters"),
        ("wide.csv", b"user,item,rating" + b",x" * 100_000 + b"\n1,2,3", "limit is 2,000"),
        ("id.csv", b"x" * 1001 + b",i,3\n" + MANY, "limit of 1,000 characters"),
        ("line.csv", MANY + b"u,i," + b"3" * 10**6, "limit of 1,000,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_oversized_file_is_refused(load, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load(content, path=tmp_path / name)


def test_a_missing_file_is_refused(load, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load(path=tmp_path / "absent.csv")


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"user": ["u"], "item": ["i"], "rating": [3]} | columns).to_parquet(path)


@pytest.mark.parametrize(
    ("log", "jar"),
    [
        ("_delta_log/0.json", "Delta's jar"),
        ("metadata/v1.metadata.json", "Iceberg's jar"),
    ],
)
def test_the_files_of_a_table_format_are_never_read_bare(load, tmp_path, log, jar):
    save(tmp_path / "t" / "data" / "day=1" / "a.parquet")
    save(tmp_path / "t" / log)
    for part in ("t/data", "t/data/day=1", "t/data/day=*", "t/data/day=1/a.parquet", "t/*", ""):
        with pytest.raises(InputError, match="deleted rows"):
            load(path=tmp_path / part)
    with pytest.raises(InputError, match=jar):
        load(path=tmp_path / "t")


def test_parquet_at_mixed_depths_is_refused_and_a_glob_keeps_folders_as_columns(load, tmp_path):
    save(tmp_path / "history.parquet")
    save(tmp_path / "date=2024-03-10" / "a.parquet")
    with pytest.raises(InputError, match="different KEY=VALUE folders"):
        load(path=tmp_path)
    assert kept(load(path=tmp_path / "date=*"), "time") == [(MIDNIGHT,)]


def test_a_glob_skips_hidden_folders(load, tmp_path):
    for folder in ("may", ".ipynb_checkpoints", "_temporary"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").write_text("u,i,3\n")
    assert [load(path=tmp_path / glob).usable for glob in ("*", "*/*.csv")] == [1, 1]


def test_an_input_that_is_replaced_meanwhile_stops_the_run(spark, tmp_path, monkeypatch):
    def replaced(*arguments):
        loaded = original(*arguments)
        save(tmp_path / "new", rating=[4])
        os.utime(tmp_path / "new", (0, 0))
        (tmp_path / "new").replace(tmp_path / "r.parquet")
        return loaded

    original = rows.load
    save(tmp_path / "r.parquet")
    monkeypatch.setattr(rows, "load", replaced)
    with pytest.raises(InputError, match="changed while it was read"):
        ingest.read(spark, ingest.Inputs(tmp_path / "r.parquet"), InputSettings())


def test_json_lines(load):
    lines = ['{"user": "007", "item": 12, "liked": true, "more": {"a": [1]}}'] * 300
    lines += ['{"user": "7", "item": 1.0, "liked": false, "date": "2024-03-10"}', '{"user": "cu']
    loaded = load("\n".join(lines))
    found = set(kept(loaded, "user_id", "item_id", "value", "time"))
    assert found == {("007", "12", 1, None), ("7", "1.0", 0, MIDNIGHT)}
    assert loaded.rejected == {"it is not JSON": 1}


def test_no_decision_rests_on_first_rows_without_a_value(load):
    start = "user;item;qty;date\n" + "u;i;;NULL\n" * 1100
    loaded = load(start + "v;i;1.200;10/03/2024\nw;i;2,5;13/03/2024\n", "purchases", max_rejected=1)
    assert kept(loaded, "value", "time")[1] == (1200, MIDNIGHT)
    assert loaded.usable == 2  # as when the blanks come last
    with pytest.raises(InputError, match="quantity=y"):
        load("user,item,y\n" + "u,i,1\n" * 1100 + "u,j,0\n", "purchases")


def test_a_form_of_time_that_first_occurs_late_is_read(load):
    loaded = load("u,i,3,2024-03-10\n" * 1100 + "v,i,3,10 Mar 2024\n")
    assert set(kept(loaded, "user_id", "time")) == {("u", MIDNIGHT), ("v", MIDNIGHT)}


def test_a_stray_time_leaves_its_row_without_one(load):
    stray = ["0001-01-01T00:00:00Z", "9999-12-31", "2099-01-01", "1970-01-01"]
    loaded = load("u,i,2024-03-10\n" * 200 + "".join(f"v,i,{t}\n" for t in stray), "purchases")
    assert set(kept(loaded, "user_id", "time")) == {("u", MIDNIGHT), ("v", None)}
    assert (loaded.usable, loaded.understood["stray_times"]) == (204, 4)


def test_blank_ratings_can_mean_not_rated(load):
    content = "user,item,rating\nu,a,4\nv,b,\nw,c,NaN\n"
    with pytest.raises(InputError, match=r"ratings\.unrated=blank"):
        load(content)
    assert kept(load(content, unrated="blank")) == [
        ("u", "a", 4),
        ("v", "b", None),
        ("w", "c", None),
    ]


def test_ratings_that_look_like_counts_stop_until_the_scale_is_declared(load):
    content = "user,item,rating\n" + "".join(f"u,i{n},{900 // n}\n" for n in range(1, 300))
    with pytest.raises(InputError, match="--purchases"):
        load(content)
    assert load(content, scale=(1, 900)).usable == 299


def test_an_unknown_type_of_event_stops_until_it_is_mapped(load):
    content = "user,item,event\nu,a,Add to cart\nu,b,liked\nu,,search\nu,c,buy\n"
    with pytest.raises(InputError, match=r"'liked'.*purchases\.kinds\.liked="):
        load(content, "purchases")
    loaded = load(content, "purchases", kinds={"liked": "wishlist", "Search": "ignore"})
    assert [KINDS[kind] for _, kind in kept(loaded, "item_id", "kind")] == [
        "cart",
        "wishlist",
        "purchase",
    ]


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


@pytest.mark.parametrize("letters", ["ab7é,;:| \"'#", "ab7é,;:| \"'\\\n"], ids=["lines", "breaks"])
def test_any_table_reads_back_and_every_row_is_accounted_for(load, tmp_path, letters):
    """Two hundred tables, as the files of one folder."""
    rng, written = random.Random(0), []

    def word():
        text = "".join(rng.choices(letters, k=rng.randint(1, 5)))
        return re.sub("\n+", "\n", text).strip() or "x"  # blank lines are dropped, even in quotes

    for number in range(200):
        table = [(word(), word(), rng.choice(["1", "4.5", "x"])) for _ in range(rng.randint(1, 12))]
        order, out = rng.choice([(0, 1, 2), (2, 1, 0)]), io.StringIO()
        separator = rng.choice([",", ";", "\t", "|", " ", "::"])
        quoting = (
            csv.QUOTE_ALL if separator == "::" else rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        )
        ending, mark = rng.choice(["\n", "\r\n"]), separator.replace("::", "$")
        writer = csv.writer(out, delimiter=mark, quoting=quoting, lineterminator=ending)
        writer.writerows([row[i] for i in order] for row in [("user", "item", "rating"), *table])
        (tmp_path / f"{number}.csv").write_bytes(out.getvalue().replace("$", "::").encode())
        written += table
    loaded = load(path=tmp_path, max_rejected=1)
    good = sorted((user, item, float(value)) for user, item, value in written if value != "x")
    assert kept(loaded) == good
    assert loaded.rejected == {"the rating is not a finite number": len(written) - len(good)}


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "path", "cure", "usable"),
    [
        ("ratings", "as-saved/bx-quoted-noheader.csv", {"unrated": 0}, 39_267),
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


def test_too_many_columns_are_refused(load):
    with pytest.raises(InputError, match="limit is 2,000"):
        load("user,item,rating" + ",x" * 2000)
