"""Shops' exports as they come, nested fields, and the one stop for a file that is unknown."""

import csv
import io
import json
import re
from datetime import UTC, datetime

import pytest

from trustrec_spark import ingest
from trustrec_spark.config import loader
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import vocabulary
from trustrec_spark.schemas import KINDS

NOON = int(datetime(2024, 6, 1, 12, tzinfo=UTC).timestamp())


@pytest.fixture
def read(spark, tmp_path):
    def read(purchases, *assignments, config=None, **others):
        inputs = {}
        for name, content in (others | {"purchases": purchases}).items():
            inputs[name] = content
            if isinstance(content, str) and not content.startswith("table:"):
                inputs[name] = tmp_path / name
                inputs[name].write_text(content)
        return ingest.read(spark, ingest.Inputs(**inputs), loader.load(config, assignments))

    return read


def as_csv(header, *rows):
    out = io.StringIO()
    csv.writer(out).writerows([header.split(","), *rows])
    return out.getvalue()


def as_json(*rows):
    return "\n".join(map(json.dumps, rows))


def log(data):
    """Each event: user, item, kind, quantity and seconds after NOON."""
    rows = data.events.join(data.users, "user", "left").join(data.items, "item").collect()
    return sorted(
        (row.user_id or "", row.item_id, KINDS[row.kind], row.value, row.time - NOON)
        for row in rows
    )


def summary(data):
    return "\n".join(ingest.describe(data.facts))


SHOPIFY = as_csv(
    "Name,Email,Financial Status,Accepts Marketing,Created at,Lineitem quantity,Lineitem name,"
    "Lineitem sku,Notes,Cancelled at,Vendor,Tags",
    ("#1", "a@x.test", "paid", "no", "2024-06-01 08:00:00 -0400", 2, "Tent", "T", "ring\ntwice"),
    ("#1", "a@x.test", "", "", "2024-06-01 08:00:00 -0400", 1, "Peg", "", "", "", "Acme", ""),
    ("#2", "b@x.test", "pending", "yes", "2024-06-01 08:00:01 -0400", 1, "Tent", "T"),
    ("#2", "b@x.test", "", "", "2024-06-01 08:00:01 -0400", 1, "Mug", "M"),
    ("#3", "b@x.test", "paid", "yes", "2024-06-01 08:00:02 -0400", 1, "Mug", "M", "", "2024-06-02"),
    ("#3", "b@x.test", "", "", "2024-06-01 08:00:02 -0400", 1, "Peg", ""),
    ("#4", "", "partially_refunded", "no", "2024-06-01 08:00:03 -0400", 3, "Tent", "T"),
)


def test_shopify(read):
    data = read(SHOPIFY)
    assert log(data) == [
        ("", "T", "purchase", 3, 3),
        ("a@x.test", "Peg", "purchase", 1, 0),
        ("a@x.test", "T", "purchase", 2, 0),
    ]
    described = {row.item_id: (row.title, row.attributes) for row in data.items.collect()}
    assert described == {"T": ("Tent", None), "Peg": ("Peg", {"brand": "Acme"})}
    assert "read as Shopify's order export" in summary(data)
    assert "1 of guests, 4 unpaid, cancelled or ignored, 0 rejected" in summary(data)
    assert data.rejected.isEmpty()


def test_the_users_settings_win_over_an_exports(read):
    told = "purchases.kinds.pending=purchase", "purchases.columns.item_id=Lineitem name"
    data = read(SHOPIFY, *told, items="item_id,title\nTent,Dome tent\n")
    assert ("b@x.test", "Mug", "purchase", 1, 1) in log(data)
    assert {row.title for row in data.items.collect()} == {"Dome tent", None}


def test_woocommerce(read):
    when = "2024-06-01 12:00:00"
    lines = as_csv(
        "order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty,status",
        (1, 10, 7, 0, 3, when, 2, "wc-completed"),
        (2, 11, 8, 0, 0, when, 1, "wc-processing"),
        (3, 12, 8, 0, 3, when, 1, "wc-failed"),
    )
    assert log(read(lines)) == [("", "8", "purchase", 1, 0), ("3", "7", "purchase", 2, 0)]
    plugin = as_csv(
        "Order Number,Order Status,Order Date,Email (Billing),SKU,Item Name,Quantity",
        (10, "Completed", "2024-06-01 12:00", "a@x.test", "T", "Tent", 2),
        (11, "Pending payment", "2024-06-01 12:00", "a@x.test", "M", "Mug", 1),
    )
    assert log(read(plugin)) == [("a@x.test", "T", "purchase", 2, 0)]


def test_magento_counts_a_configurable_product_once_and_less_its_refunds(read):
    when = "2024-06-01 12:00:00"
    lines = as_csv(
        "item_id,order_id,parent_item_id,created_at,product_id,qty_ordered,qty_refunded,customer_id",
        (1, 10, "NULL", when, 70, "3.0000", "1.0000", 5),
        (2, 10, 1, when, 71, "3.0000", "1.0000", 5),
    )
    assert log(read(lines)) == [("5", "70", "purchase", 2, 0)]


def ga4(name, second, items=(), user=None, order=None):
    return {
        "event_timestamp": (NOON + second) * 10**6,
        "event_name": name,
        "event_params": [{"key": "page", "value": {"string_value": "/"}}],
        "user_id": user,
        "user_pseudo_id": "12.34",
        "ecommerce": {"transaction_id": order or "(not set)"},
        "items": [
            {"item_id": item, "item_name": item.title(), "item_category": "camp", "quantity": 2}
            for item in items
        ],
    }


GA4 = as_json(
    ga4("page_view", 0),
    ga4("scroll", 1),
    ga4("view_item", 2, ["tent"]),
    ga4("view_item", 3, ["(not set)"]),
    ga4("purchase", 4, ["tent", "peg"], "ann", "T1"),
    ga4("purchase", 9, ["tent", "peg"], "ann", "T1"),
)


@pytest.mark.parametrize("form", ["JSON", "Parquet", "table"])
def test_ga4_is_read_alike_in_each_nested_form(spark, read, tmp_path, form):
    given = GA4
    if form != "JSON":
        (tmp_path / "events.json").write_text(GA4)
        frame, given = spark.read.json(str(tmp_path / "events.json")), tmp_path / "events"
        frame.write.parquet(str(given))
        frame.createOrReplaceTempView("ga4_events")
    data = read("table:ga4_events" if form == "table" else given)
    assert log(data) == [
        ("12.34", "tent", "view", 2, 2),
        ("ann", "peg", "purchase", 2, 4),
        ("ann", "tent", "purchase", 2, 4),
    ]
    assert {(row.title, *row.categories) for row in data.items.collect()} == {
        ("Tent", "camp"),
        ("Peg", "camp"),
    }
    assert "2 used, 2 merged, 1 of browsing, 3 events without an item, 0 rej" in summary(data)


def test_segment_has_one_product_or_a_list_of_them(read):
    call = {"type": "track", "anonymousId": "v-1", "timestamp": "2024-06-01T12:00:00.000Z"}
    products = [{"product_id": "tent", "quantity": 2}, {"product_id": "peg"}]
    calls = as_json(
        call | {"type": "page", "properties": {"name": "Home"}},
        call | {"event": "Product Added", "properties": {"product_id": "tent"}},
        call | {"event": "Product List Viewed", "properties": {"products": products}},
        call | {"event": "Order Completed", "userId": "ann", "properties": {"products": products}},
    )
    assert log(read(calls)) == [
        ("ann", "peg", "purchase", 1, 0),
        ("ann", "tent", "purchase", 2, 0),
        ("v-1", "tent", "cart", 1, 0),
    ]


def test_personalize(read):
    rows = ("u", "a", NOON, "Purchase", 9.5), ("u", "b", NOON, "Watch", 0.5)
    found = log(read(as_csv("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE", *rows)))
    assert found == [("u", "a", "purchase", 1, 0), ("u", "b", "view", 1, 0)]


def test_a_further_export_is_only_a_file(read, tmp_path, monkeypatch):
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports/till.toml").write_text("""
        name = "a till's journal"
        recognised_by = [["Bon", "Ware"]]
        purchases.columns = { user_id = "Karte", item_id = "Ware", event_type = "Art" }
        purchases.kinds = { Kauf = "purchase", Storno = "ignore" }
    """)
    monkeypatch.setattr(vocabulary, "_FOLDER", tmp_path)
    monkeypatch.setattr(vocabulary, "exports", vocabulary.exports.__wrapped__)
    data = read("Bon;Karte;Ware;Art\n1;k;Brot;Kauf\n2;k;Milch;Storno\n")
    assert "read as a till's journal" in summary(data)
    assert [row.item_id for row in data.items.collect()] == ["Brot"]


def test_a_dotted_path_reaches_into_structs_maps_and_arrays(spark, read):
    schema = "who struct<id:int>, tags map<string,string>, lines array<struct<ware:string>>"
    frame = spark.createDataFrame([((7,), {"at": "2024-06-01 12:00"}, [("a",), ("b",)])], schema)
    told = "user_id=who.id", "item_id=lines.ware", "timestamp=tags.at"
    data = read(frame, *(f"purchases.columns.{each}" for each in told))
    assert log(data) == [(7, "a", "purchase", 1, 0), (7, "b", "purchase", 1, 0)]


def test_two_lines_of_one_order_are_both_real(read):
    rows = [("u", "a", 1, "paid", NOON)] * 2
    assert len(log(read(as_csv("user,item,order_id,status,timestamp", *rows)))) == 2


def test_a_zone_is_read_by_its_name_unless_that_has_several_meanings(read):
    orders = "user,item,date\nu,a,2024-06-01 08:00:00 EDT\nu,b,2024-06-01 2:00 PM CEST\n"
    assert [row[-1] for row in log(read(orders))] == [0, 0]
    with pytest.raises(InputError, match="the zone IST"):
        read(orders.replace("EDT", "IST"))


def test_one_stop_tells_all_and_its_settings_file_works(read, tmp_path):
    rows = [
        (f"s{n % 7}", f"w{n % 11}", ["clicks", "orders"][n % 2], f"0{1 + n % 5}/06/2024")
        for n in range(60)
    ]
    files = {
        "purchases": as_csv("shopper,article ref,type,booked", *rows),
        "trust": "from,to,opinion\ns1,s2,-1\n",
    }
    with pytest.raises(InputError) as error:
        read(**files)
    message = str(error.value)
    assert all(value in message for value in ("'s0'", "'w0'", "'clicks'", "'01/06/2024'", "'-1'"))
    config, written = tmp_path / "answers.toml", message[message.index("[purchases]") :]
    config.write_text(written)
    with pytest.raises(InputError):  # nothing in the file says which order its dates have
        read(**files, config=str(config))
    config.write_text(re.sub(r'"\?"  # (".*?").*', r"\1", written))
    data = read(**files, config=str(config))
    assert data.facts.kinds == {"purchase": 30, "view": 30}
    assert data.facts.time_range[1] - data.facts.time_range[0] == 4 * 86_400
    assert data.links.first().weight == -1


def test_a_name_in_a_log_is_a_title_only_if_it_goes_with_the_item(read):
    def titles(name):
        rows = [(f"u{n % 7}", f"i{n % 3}", name(n)) for n in range(42)]
        return {row.title for row in read(as_csv("user,item,name", *rows)).items.collect()}

    assert titles(lambda n: f"Ware {n % 3}" if n else "damaged") == {"Ware 0", "Ware 1", "Ware 2"}
    assert titles(lambda n: f"Customer {n % 7}") == {None}


def test_a_visitor_stands_in_for_a_customer_whose_id_pandas_saved_as_a_float(spark, read):
    rows = [(7.0, "v-1", "a", NOON), (float("nan"), "v-2", "a", NOON), (None, "v-3", "a", NOON)]
    frame = spark.createDataFrame(rows, "user_id double, visitor_id string, item string, ts long")
    assert [row[0] for row in log(read(frame))] == ["7", "v-2", "v-3"]
