"""Files that could be misread in silence, and what must not reach an output."""

import gzip
import json
import re
import shlex

import pytest
from tables import anonymous_events

from trustrec_spark import ingest
from trustrec_spark.config import loader
from trustrec_spark.errors import InputError
from trustrec_spark.items.attributes import attributes_of


@pytest.fixture
def read(spark, tmp_path):
    def read(*assignments, **contents):
        for name, content in contents.items():
            (tmp_path / name).write_text(content)
        inputs = ingest.Inputs(**{name: tmp_path / name for name in contents})
        return ingest.read(spark, inputs, loader.load(None, assignments))

    return read


def csv(rows=60, **columns):
    """Each column is a function of the row's number."""
    columns = {"user_id": lambda n: f"u{n % 7}", "item_id": lambda n: f"i{n % 11}"} | columns
    lines = (",".join(str(value(n)) for value in columns.values()) for n in range(rows))
    return "\n".join([",".join(columns), *lines])


def cycle(*values):
    return lambda n: values[n % len(values)]


def question(read, **contents):
    """The message, and the settings that it offers."""
    with pytest.raises(InputError, match="is not read, but could be") as error:
        read(**contents)
    offered = re.findall(r"--set (.+?)(?= or --set|$)", str(error.value).split("\n")[0])
    return str(error.value), [shlex.split(each)[0] for each in offered]


@pytest.mark.parametrize(
    ("name", "values", "rows"),
    [
        ("type", cycle(0, 0, 1), 60),
        ("FeedbackType", cycle("read"), 60),
        ("what it was", cycle("clicks", "clicks", "orders"), 60),
        ("Vorgang", cycle("angesehen", "angesehen", "gekauft"), 200),
    ],
)
def test_a_column_that_could_be_the_kind_is_asked_about(read, name, values, rows):
    content = csv(rows, quantity=cycle(1), **{name: values})
    message, (take, leave) = question(read, purchases=content)
    assert repr(name) in message and repr(str(values(0))) in message
    assert loader.load(None, [take]).purchases.columns.event_type == (name,)
    assert read(leave, purchases=content).facts.kinds == {"purchase": rows}
    with pytest.raises(InputError, match="not known what the type of event"):
        read(take, purchases=content)


def test_a_status_does_not_hide_the_kind_in_json_lines(read):
    rows = [{"user": "u", "item": n, "status": "paid", "did": "product_view"} for n in range(5)]
    message, _ = question(read, purchases="\n".join(map(json.dumps, rows)))
    assert "'did' ('product_view')" in message and "'status' ('paid')" in message


@pytest.mark.parametrize("value", [lambda n: f"2024-03-{1 + n % 28:02}", lambda n: 1717200000 + n])
def test_times_under_an_unknown_name_are_asked_about(read, value):
    content = csv(gebucht=value)
    _, (take, leave) = question(read, purchases=content)
    assert read(take, purchases=content).facts.time_range
    assert not read(leave, purchases=content).facts.time_range


def test_line_numbers_are_not_taken_for_items(read):
    content = csv(item_id=lambda n: n + 1, product_id=cycle(7, 8, 9), sku=cycle(*"abc"))
    message, offered = question(read, purchases=content)
    assert all(name in message for name in ("'product_id' ('7'", "'sku' ('a'", "'item_id' ('1'"))
    assert [read(each, purchases=content).facts.items for each in offered[::2]] == [3, 60]


def test_a_mostly_empty_user_beside_a_full_visitor_is_asked_about(read):
    content = csv(user_id=lambda n: "" if n % 10 else f"u{n}", device=lambda n: f"v{n % 20}")
    message, (take, both, _) = question(read, purchases=content)
    assert "54 of 60 rows have none" in message
    assert read(take, purchases=content).facts.users == 20
    assert read(both, purchases=content).facts.users == 6 + 18


def test_ordinary_columns_raise_no_question(read):
    content = csv(
        200,
        country=lambda n: ["UK", "France"][n % 7 % 2],
        product_type=lambda n: ["simple", "bundle"][n % 11 % 2],
        price=cycle(1.5, 2.25, 3.75),
        ean=lambda n: 4006381333931 + n % 11,
    )
    assert read(purchases=content).facts.events == 77


def test_a_stand_in_for_guests_and_zeros_for_no_rating_are_asked_about(read):
    orders = csv(300, user_id=lambda n: f"u{n}" if n % 3 else "NULL")
    with pytest.raises(InputError, match=r"'NULL' has 33% of the rows.*guests=NULL.*guests='\[\]'"):
        read(purchases=orders)
    assert (
        read("purchases.guests=NULL", purchases=orders).facts.sources["purchases"]["guests"] == 100
    )
    assert read("purchases.guests=[]", purchases=orders).facts.users == 201
    ratings = csv(rating=lambda n: 0 if n % 2 else 1 + n // 2 % 10)
    with pytest.raises(InputError, match=r"50% of the ratings are 0.*unrated=0.*scale='\[0,10\]'"):
        read(ratings=ratings)
    assert read("ratings.unrated=0", ratings=ratings).facts.scale == (1, 10)


def test_guests_are_counted_and_no_unread_column_is_published(read):
    lines = [f"u{n},i{n % 5},u{n}@example.org,1" for n in range(30)]
    lines += [",i1,guest@example.org,1"] * 40
    lines += ["u1,i1,a@example.org,many", "u2,i2,b@example.org,1,2"]
    data = read(purchases="\n".join(["user_id,item_id,email,quantity", *lines]))
    source = data.facts.sources["purchases"]
    assert [source[key] for key in ("rows", "used", "guests", "rejected")] == [72, 30, 40, 2]
    assert sorted(row.row for row in data.rejected.collect()) == [
        "u2,i2",
        '{"user_id":"u1","item_id":"i1","quantity":"many"}',
    ]
    assert anonymous_events(data) == 40


def test_every_row_of_an_item_counts(read):
    wide = "item_id,category,colour\ni0,bags,red\ni0,gifts,blue\ni1,bags,blue\ni2,gifts,red"
    long = "id,feature,value\ni0,genre,bags\ni0,genre,gifts\ni0,colour,red\ni0,colour,blue\n"
    long += "i1,genre,bags\ni1,colour,blue\ni2,genre,gifts\ni2,colour,red"
    for items in (wide, long):
        data = read(purchases=csv(), items=items)
        assert data.items.where("item_id = 'i0'").first().categories == ["bags", "gifts"]
        assert attributes_of(data).value.sizes[:4].tolist() == [4, 2, 0, 2]  # i0, i1, i10, i2


def test_a_row_that_equals_a_header_of_numbers_is_data(read):
    data = read("ratings.header=true", ratings="0,1,2\n0,2,3\n0,1,2\n1,1,4\n")
    assert (data.facts.sources["ratings"]["rows"], data.facts.events) == (3, 3)


def test_a_rule_that_differs_by_an_unread_column_stops(spark, read, tmp_path):
    data, rule = read(purchases=csv()), tmp_path / "allow.csv"
    rule.write_text("item_id,country\ni1,DE\ni1,DE\ni2,FR\n")
    assert ingest.read_rule(spark, rule, data).count() == 2
    rule.write_text("item_id,country\ni1,DE\ni1,FR\ni2,FR\n")
    with pytest.raises(InputError, match="'i1' has several rows that differ in 'country'"):
        ingest.read_rule(spark, rule, data)


def test_pairs_match_ids_with_or_without_a_point_zero(spark, read, tmp_path):
    data = read(purchases="user_id,item_id\n7.0,1\n8.0,2\n8,2\n")
    (tmp_path / "pairs.csv").write_text("user_id,item_id\n7,1.0\n8,2\n9,3\n")
    found = ingest.read_pairs(spark, tmp_path / "pairs.csv", data).collect()
    assert sorted(map(tuple, found)) == [
        ("7", "1.0", 0, 0),
        ("8", "2", 1, 1),
        ("9", "3", None, None),
    ]


def test_views_alone_are_events_that_nobody_paid_for(read):
    data = read(purchases=csv(event_type=cycle("view", "cart")))
    assert (data.facts.events, data.facts.only_browsed) == (60, True)
    assert data.pairs.where("quantity IS NULL").count() == 60


@pytest.mark.parametrize("as_table", [False, True])
def test_half_a_compressed_file_stops_whatever_the_site_sets(spark, tmp_path, as_table):
    packed = gzip.compress(csv(400_000, user_id=lambda n: n * 7919 % 10_007).encode())
    (tmp_path / "orders.csv.gz").write_bytes(packed[: len(packed) // 2])
    given = tmp_path
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
    try:
        if as_table:
            spark.sql(
                f"CREATE TABLE half (user_id string, item_id string) USING csv LOCATION '{given}'"
            )
        with pytest.raises(InputError, match="cannot be read"):
            ingest.read(
                spark, ingest.Inputs(purchases="table:half" if as_table else given), loader.load()
            )
    finally:
        spark.conf.unset("spark.sql.files.ignoreCorruptFiles")
        spark.sql("DROP TABLE IF EXISTS half")


def test_the_advice_for_delta_names_nothing_that_may_not_exist(spark, tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").write_text("{}")
    for path, advice in (
        (tmp_path, f"jar for Spark {spark.version}"),
        (f"{tmp_path}@v0", "versionAsOf"),
    ):
        with pytest.raises(InputError, match=advice):
            ingest.read(spark, ingest.Inputs(ratings=path), loader.load())
