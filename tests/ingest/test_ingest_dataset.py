"""Ids, merging and the Dataset."""

import random
from math import log1p

import pandas as pd
import pytest
from tables import table

from trustrec_spark import ingest, schemas
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.errors import InputError

IDS = ["007", "7", "1205640308657491975", "1205640308657491976", "é", "NA", "null"]


def read(spark, folder, told=None, before=None, **contents):
    """Text is saved as CSV, and a pandas frame as Parquet."""
    for name, content in contents.items():
        if isinstance(content, pd.DataFrame):
            content.to_parquet(folder / name)
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    inputs = ingest.Inputs(**{name: str(folder / name) for name in contents})
    return ingest.read(spark, inputs, InputSettings(**told or {}), before)


def ids(frame):
    rows = sorted(row[:2] for row in frame.collect())
    assert [number for number, _ in rows] == list(range(len(rows)))
    return [original for _, original in rows]


def events(data):
    users, items = ids(data.users), ids(data.items)
    return {(users[e.user], items[e.item]): e[2:] for e in data.pairs.collect()}


def counts(data, name):
    return [data.facts.sources[name][key] for key in ("rows", "used", "merged", "rejected")]


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    return read(
        spark,
        tmp_path_factory.mktemp("shop"),
        {"ratings": {"unrated": 0}},
        ratings="Kunde,user,item,rating,timestamp\n"
        + "".join(f"x,{user},a,3,\n" for user in IDS)
        + "x,7,b,5,1000\nx,7,b,1,2000\nx,7,b,0,3000\n"
        + "x,007,b,1,2000\nx,007,b,5,1000\n"
        + "x,NA,b,4,\nx,NA,b,2,\nx,é,b,0,\n",
        purchases="user,item,quantity\n7,a,2\n7,a,1\n7,c,1\nNA,c,2\nNA,c,-2\né,c,-1\n,c,1\n,c,1\n",
        trust="7,NA,0.5\n7,NA,0.8\n7,é,-1\nNA,7,1000\nNA,é,250\nnew,7,0.2\nself,self,1\n7,007,0\n",
        users="user_id,age,town\n7,30,\nquiet,41,Oslo\n",
        items=b"item,title,genres\na,<script>,Drama|Crime\nb,=1+1,(no genres listed)\nz,caf\xe9,\n",
        labels="7,1\nNA,0\nNA,0\nstranger,1\n",
    )


def test_ids_come_back_as_written_and_in_order(shop):
    assert ids(shop.users) == sorted([*IDS, "new", "self", "quiet"])
    assert ids(shop.items) == ["a", "b", "c", "z"]
    assert (shop.facts.users, shop.facts.items) == (10, 4)


def test_the_tables_have_their_schemas(spark, shop):
    for name in ("users", "items", "events", "links", "labels", "pairs"):
        schema = getattr(schemas, name.upper()).format(id="string")
        assert getattr(shop, name).dtypes == spark.createDataFrame([], schema).dtypes


def test_one_pair_for_a_user_and_an_item(shop):
    assert events(shop) == {(user, "a"): (3, None, None) for user in IDS} | {
        ("7", "a"): (3, 3, None),  # rated and bought
        ("7", "b"): (1, None, 2000),  # the later rating, which "not rated" does not undo
        ("007", "b"): (1, None, 2000),  # in either order
        ("NA", "b"): (4, None, None),  # with no times, the higher
        ("é", "b"): (None, None, None),
        ("7", "c"): (None, 1, None),
    }
    facts = shop.facts
    assert (facts.events, facts.explicit, facts.scale) == (12, True, (1, 5))
    assert facts.time_range == (2000, 2000)


def test_links_are_scaled_for_each_truster(shop):
    users = ids(shop.users)
    links = {(users[a], users[b]): weight for a, b, weight in shop.links.collect()}
    expected = {("7", "NA"): 0.5, ("7", "é"): -1, ("NA", "7"): 1, ("NA", "é"): 0.25}
    assert links == pytest.approx(expected | {("new", "7"): 0.2})


def test_attributes_titles_and_labels(shop):
    users = {row.user_id: row for row in shop.users.collect()}
    assert users["7"].attributes == {"age": "30"}
    assert users["quiet"].attributes == {"age": "41", "town": "Oslo"}
    assert sorted(row[1:4] for row in shop.items.collect()) == [
        ("a", "<script>", ["Drama", "Crime"]),
        ("b", "=1+1", []),
        ("c", None, None),
        ("z", "caf\ufffd", []),
    ]
    assert dict(shop.labels.collect()) == {users["7"].user: True, users["NA"].user: False}


def test_what_is_written_is_valid_utf8(shop, tmp_path):
    shop.items.write.parquet(str(tmp_path / "items"))
    assert "caf\ufffd" in pd.read_parquet(tmp_path / "items").title.tolist()


def test_every_row_is_accounted_for(shop):
    assert {name: counts(shop, name) for name in shop.facts.sources} == {
        "ratings": [15, 11, 4, 0],
        "purchases": [8, 2, 4, 0],  # and two of guests
        "trust": [8, 5, 1, 2],
        "users": [2, 2, 0, 0],
        "items": [3, 3, 0, 0],
        "labels": [4, 2, 1, 1],
    }
    assert shop.facts.sources["purchases"]["guests"] == 2
    assert sorted(map(tuple, shop.rejected.collect())) == [
        ("labels", "stranger,1", "not a known user"),
        ("trust", "7,007,0", "a weight of 0"),
        ("trust", "self,self,1", "a link to oneself"),
    ]


def test_the_description_says_what_was_understood(shop):
    lines = ingest.describe(shop.facts)
    assert lines[0].endswith("ratings (utf-8 text separated by commas, header)")
    assert lines[1:4] == [
        "  user_id = user, item_id = item, rating = rating, timestamp = timestamp (epoch); "
        "unread: Kunde",
        "  15 rows: 11 used, 4 merged, 0 rejected",
        "  scale 1 to 5, inferred",
    ]
    assert "  66.7% of its ids have ratings or purchases" in lines


def test_pairs_keep_every_row_and_lists_keep_known_items(spark, shop, tmp_path):
    (tmp_path / "pairs").write_text("item;user\na;007\na;007\nghost;007\nb;\n")
    pairs = ingest.read_pairs(spark, str(tmp_path / "pairs"), shop).collect()
    expected = [
        ("007", "a", 0, 0),
        ("007", "a", 0, 0),
        ("007", "ghost", 0, None),
        ("", "b", None, 1),
    ]
    assert sorted(map(tuple, pairs), key=str) == sorted(expected, key=str)
    (tmp_path / "deny").write_text("z\nghost\nb\nb\n")
    assert sorted(ingest.read_items(spark, str(tmp_path / "deny"), shop).collect()) == [(1,), (3,)]
    (tmp_path / "deny").write_text("")
    assert ingest.read_items(spark, str(tmp_path / "deny"), shop).isEmpty()


@pytest.mark.parametrize(
    ("raters", "links", "expected"),
    [
        ([10, 9], "9,10\n100,9\n", [9, 10, 100]),
        ([10, 9], "9,10\n009,9\n", ["009", "10", "9"]),
        ([10.0, 9.0], "9,10\n10.0,9.0\n", [9.0, 10.0]),
    ],
)
def test_parquet_ids_join_text_ids(spark, tmp_path, raters, links, expected):
    ratings = pd.DataFrame({"user_id": raters, "item_id": [1, 2], "rating": [4, 4]})
    data = read(spark, tmp_path, ratings=ratings, trust=links)
    assert repr(ids(data.users)) == repr(expected)
    assert (data.facts.events, data.facts.links, data.facts.scale) == (2, 2, (0, 4))


def test_links_between_strangers_are_an_error(spark, tmp_path):
    with pytest.raises(InputError, match="none of its 2 ids, such as '7'"):
        read(spark, tmp_path, ratings="7.0,a,3\n", trust="7,8\n")


def test_nothing_to_learn_from_is_an_error(spark, tmp_path):
    with pytest.raises(InputError, match="Give ratings, purchases or both"):
        read(spark, tmp_path, trust="7,8\n")
    with pytest.raises(InputError, match="no rating or purchase is left"):
        read(spark, tmp_path, ratings="user,item,rating\n")


@pytest.mark.parametrize(("scaling", "low"), [("log", log1p(2) / log1p(8)), ("linear", 2 / 8)])
def test_purchases_become_pseudo_ratings(spark, tmp_path, scaling, low):
    content = "u,a\n" * 8 + "u,b\n" * 2
    data = read(spark, tmp_path, {"purchases": {"scaling": scaling}}, purchases=content)
    assert events(data) == {("u", "a"): (1, 8, None), ("u", "b"): (pytest.approx(low), 2, None)}
    assert (data.facts.explicit, data.facts.scale) == (False, (0, 1))


def test_before_drops_later_rows_ahead_of_merging_and_keeps_their_ids(spark, tmp_path):
    content = "user,item,quantity,timestamp\nu,a,1,150\nu,a,1,100\nu,a,-2,200\nlate,b,1,200\n"
    data = read(spark, tmp_path, before=200, purchases=content)
    assert events(data) == {("u", "a"): (1, 2, 100)}  # the first purchase's time
    assert (ids(data.users), counts(data, "purchases")) == (["late", "u"], [2, 1, 1, 0])


def test_a_stray_rating_is_rejected_and_said_to_be(spark, tmp_path):
    content = "".join(f"u{n},a,{1 + n % 5}\n" for n in range(30)) + "u0,b,99\n"
    data = read(spark, tmp_path, ratings=content)
    assert data.facts.scale == (1, 5)
    assert data.rejected.collect() == [("ratings", "u0,b,99", "off the scale")]
    assert "--set ratings.scale=" in ingest.describe(data.facts)[3]


def test_results_do_not_depend_on_order_or_partitions(spark, monkeypatch):
    monkeypatch.setattr(ingest.ids, "BROADCAST_IDS", 100)  # users are joined as a large set is
    monkeypatch.setattr(ingest.sizing, "SMALL_ROWS", 0)
    rng = random.Random(0)
    rows = [(rng.randrange(300), f"i{rng.randrange(9)}", rng.randint(1, 5)) for _ in range(900)]
    expected = {(user, item): (rating, None, None) for user, item, rating in sorted(rows)}
    keys = "spark.sql.shuffle.partitions", "spark.sql.adaptive.enabled", "spark.sql.ansi.enabled"
    saved = {key: spark.conf.get(key) for key in keys}
    try:
        for partitions, ansi in ((1, "true"), (7, "false")):
            for key, value in zip(keys, (partitions, "false", ansi), strict=True):
                spark.conf.set(key, value)
            rng.shuffle(rows)
            ratings = table(spark, rows, "user int, item string, rating int")
            data = ingest.prepare(InputSettings(), ratings=ratings.repartition(partitions))
            assert ids(data.users) == sorted({user for user, *_ in rows})
            assert events(data) == expected
    finally:
        for key, value in saved.items():
            spark.conf.set(key, value)


def test_ids_written_both_with_and_without_a_point_stop_the_run(spark, tmp_path):
    def days(both):
        return "".join([*(f"{n}.0,a\n" for n in range(30)), *(f"{n},b\n" for n in range(both))])

    assert read(spark, tmp_path, purchases=days(2)).facts.users == 32
    with pytest.raises(InputError, match=r"12 values of user_id .* '0' and '0\.0'"):
        read(spark, tmp_path, purchases=days(12))


def test_an_optional_column_that_was_left_empty_counts_as_absent(spark, tmp_path):
    bought = pd.DataFrame({"user": ["u", "v"], "item": "a", "quantity": float("nan")})
    data = read(spark, tmp_path, purchases=bought, trust="truster,trustee,weight\nu,v,\nv,u,\n")
    assert events(data) == {("u", "a"): (1, 1, None), ("v", "a"): (1, 1, None)}
    assert sorted(data.links.collect()) == [(0, 1, 1), (1, 0, 1)]


def test_the_history_keeps_what_happened(spark, tmp_path):
    log = (
        "order_id,user,item,qty,status,timestamp\n"
        "1,u,a,1,completed,100\n1,u,b,2,completed,100\n2,u,a,1,Completed,200\n"
        "3,u,a,5,refunded,300\n4,v,a,1,completed,400\n5,v,a,-1,completed,500\n"
        ",w,c,1,view,600\n6,,a,1,paid,700\n6,,d,1,paid,700\n,,e,1,paid,800\n"
    )
    data = read(spark, tmp_path, purchases=log, items="item,title,colour\na,Lamp,red\n")
    assert {pair: row[1:] for pair, row in events(data).items()} == {
        ("u", "a"): (2, 100),
        ("u", "b"): (2, 100),
    }
    rows = data.events.orderBy("time", "item").collect()
    assert [(*row[:2], row.time, schemas.KINDS[row.kind], row.value) for row in rows] == [
        (0, 0, 100, "purchase", 1), (0, 1, 100, "purchase", 2), (0, 0, 200, "purchase", 1),
        (0, 0, 300, "refund", 5), (1, 0, 400, "purchase", 1), (1, 0, 500, "refund", -1),
        (2, 2, 600, "view", 1), (None, 0, 700, "purchase", 1), (None, 3, 700, "purchase", 1),
        (None, 4, 800, "purchase", 1),
    ]  # fmt: skip
    baskets = [row.basket for row in rows]
    assert [baskets.index(basket) for basket in baskets] == [0, 0, 2, 3, 4, 5, 6, 7, 7, 9]
    facts = data.facts
    assert facts.kinds == {"purchase": 7, "view": 1, "refund": 2}
    assert (facts.repeats, facts.baskets, facts.time_range) == (1, True, (100, 800))
    assert data.items.where("item = 0").first().attributes == {"colour": "red"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "ratings",
            "".join(f"B{n % 3},A{n * 7},4\n" for n in range(60)),
            "60 different values of item_id.*'B0', 'A0'",
        ),
        ("purchases", "version https://example.org/v1\noid sha256:ab\nsize 12\n", "'version'"),
        (
            "ratings",
            "user,item,rating\n"
            + "".join(f"{n // 6},{n % 6},{int(n % 5 == 0)}\n" for n in range(36)),
            "nothing is left to recommend.*--purchases",
        ),
    ],
    ids=["swapped", "prose", "matrix"],
)
def test_what_cannot_have_been_meant_stops_the_run(spark, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(spark, tmp_path, **{name: content})


def test_a_first_id_that_looks_like_a_header_is_not_lost(spark, tmp_path):
    bought = "user_id,item_id\nmember,book\nann,lamp\nann,356\n"
    data = read(
        spark,
        tmp_path,
        purchases=bought,
        users="member,Oslo\nann,Rome\n",
        labels="member,spam\nann,genuine\n",
    )
    assert [counts(data, name)[0] for name in ("users", "labels")] == [2, 2]

    def listed(reader, content):
        (tmp_path / "list").write_text(content)
        return sorted(map(tuple, reader(spark, str(tmp_path / "list"), data).collect()))

    assert listed(ingest.read_items, "book\nlamp\n") == [(1,), (2,)]
    assert listed(ingest.read_items, "item\nunsold\n") == []
    assert listed(ingest.read_excluded, "user,item\nann,book\nann,book\nbob,lamp\n") == [(0, 1)]
    with pytest.raises(InputError, match=r"'356\.0' is no known item, but '356' is"):
        listed(ingest.read_items, "lamp\n356.0\n")
    with pytest.raises(InputError, match="its ids are like 'SKU-356'"):
        listed(ingest.read_items, "SKU-356\n")


def test_an_outsized_customer_is_remarked_on_and_can_be_named_a_guest(spark, tmp_path):
    log = "user,item,order_id\n" + "".join(
        f"{n if n % 3 else 1000},{n % 7},{n}\n" for n in range(150)
    )
    remark = (
        "user '1000' has 33% of the rows; if that id means 'no customer', use --set purchases.gue"
    )
    assert remark in "".join(ingest.describe(read(spark, tmp_path, purchases=log).facts))
    data = read(spark, tmp_path, {"purchases": {"guests": 1000}}, purchases=log)
    assert (data.facts.users, data.events.where("user IS NULL").count()) == (100, 50)


def test_a_refund_in_an_event_log_undoes_the_purchase(spark, tmp_path):
    log = "user,item,event_type,qty\nu,a,purchase,2\nu,a,refund,2\nu,b,view,\nu,c,purchase,1\n"
    assert list(events(read(spark, tmp_path, purchases=log))) == [("u", "c")]


def test_dataframes_and_tables_stand_beside_files(spark, tmp_path):
    table(
        spark, [(7, "a", True), (8, "b", False)], "user int, item string, liked boolean"
    ).createOrReplaceTempView("votes")
    (tmp_path / "trust").write_text("7,8\n")
    items = table(spark, [("z", "Zip")], "item_id string, title string")
    inputs = ingest.Inputs(ratings="table:votes", trust=tmp_path / "trust", items=items)
    data = ingest.read(spark, inputs, InputSettings())
    assert events(data) == {(7, "a"): (1, None, None), (8, "b"): (0, None, None)}
    assert (data.facts.items, data.facts.links) == (3, 1)
    assert ingest.listing(spark, "ratings", "table:votes") is None  # a view has no snapshot
    spark.catalog.dropTempView("votes")
    with pytest.raises(InputError, match="table:votes: Spark cannot open it"):
        ingest.read(spark, inputs, InputSettings())


def test_wrong_arguments_name_the_cure(spark):
    wrong = {
        "spark.createDataFrame": lambda: ingest.Inputs(ratings=pd.DataFrame()),
        "one path or glob": lambda: ingest.Inputs(ratings=["a.csv", "b.csv"]),
        "Inputs.ratings=": lambda: ingest.read(spark, "a.csv", InputSettings()),
        "given a dict": lambda: ingest.read(spark, ingest.Inputs("a.csv"), {}),
        "any of ratings=": lambda: ingest.prepare(InputSettings(), rating=spark.range(1)),
        "paths to ingest.read": lambda: ingest.prepare(InputSettings(), ratings="a.csv"),
    }
    for cure, call in wrong.items():
        with pytest.raises(InputError, match=cure):
            call()
