"""What is decided from a sample, with no Spark job."""

import csv
import io
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from trustrec_spark.config.inputs import FileSettings, InputSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import dialect, numbers, scale, times
from trustrec_spark.ingest.columns import choose
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.quoting import MAX_LINE, Grammar

CLEAN = [["007", "a", "4.5"], ["7", "b", "2"], ["NA", "c", "5"]]


def source(name="ratings", **told):
    return Input(
        name, "file", getattr(InputSettings(**{name: told} if told else {}), name, FileSettings())
    )


def understand(text, name="ratings", **told):
    """Each role's values."""
    given = source(name, **told)
    lines = dialect.sample_lines(text if isinstance(text, bytes) else text.encode(), True, given)
    layout = dialect.sniff(lines, given)
    rows = dialect.sample_rows(lines, layout)
    columns = dialect.sample_columns(rows, layout)
    places = choose(layout.header and list(layout.header), columns, given)
    return {role: columns[position] for role, position in places.items()}


@pytest.mark.parametrize(
    "text",
    [
        "007,a,4.5\n7,b,2\nNA,c,5",
        "007::a::4.5\r\n7::b::2\r\nNA::c::5\r\n",
        "  007   a 4.5\n7     b   2\nNA c 5 \n",
        "007|a|4.5\r7|b|2\rNA|c|5\r",
        '"007";"a";"4.5"\n"7";"b";"2"\n"NA";"c";"5"\n',
        "007 , a , 4.5,\n\n7, b, 2,\n,,,\nNA, c, 5,\n",
        "\ufeffUser-ID\tISBN\tBook-Rating\n007\ta\t4.5\n7\tb\t2\nNA\tc\t5\n",
        "Ratings by user and item\n\nSTARS,note,movieId,userId\n4.5,,a,007\n2,x,b,7\n5,y,c,NA\n",
        "sep=;\nuser;item;rating\n007;a;4.5\n7;b;2\nNA;c;5\n",
        "# A comment\n# user item rating\n007 a 4.5\n7 b 2\nNA c 5\n",
        "% A comment\n007 a 4.5\n7 b 2\nNA c 5\n",
        ',user,item,rating,review\n0,007,a,4.5,"x, ""y""\nz"\n1,7,b,2,12" wide\n2,NA,c,5,\n',
    ],
)
def test_every_layout_gives_the_clean_table(text):
    found = understand(text)
    assert (
        list(map(list, zip(found["user_id"], found["item_id"], found["rating"], strict=True)))
        == CLEAN
    )


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("ratings", "1;2;3,5\n1;3;4,5\n", {"user_id": "1", "item_id": "2", "rating": "3,5"}),
        (
            "ratings",
            "1 2 3 2024-01-31 10:00\n",
            {"user_id": "1", "item_id": "2", "rating": "3", "timestamp": "2024-01-31 10:00"},
        ),
        (
            "purchases",
            "u,i,1700000000\n",
            {"user_id": "u", "item_id": "i", "timestamp": "1700000000"},
        ),
        ("purchases", "u,i,12\n", {"user_id": "u", "item_id": "i", "quantity": "12"}),
        (
            "purchases",
            "userID\tartistID\tweight\n2\t51\t9\n",
            {"user_id": "2", "item_id": "51", "quantity": "9"},
        ),
        ("trust", "friend_id,user_id\nb,a\n", {"truster": "a", "trustee": "b"}),
        ("trust", "# FromNodeId\tToNodeId\n0\t4\n", {"truster": "0", "trustee": "4"}),
        ("trust", "customer,b\nb,c\n", {"truster": "customer", "trustee": "b"}),
        ("trust", "a b\nb c -1\nc a 1\na c\n", {"truster": "a", "trustee": "b", "weight": ""}),
        ("users", "u1,customer,Oslo\nu2,customer,Rome\n", {"user_id": "u1"}),
        ("users", "User report\nage,id\n30,u1\n", {"user_id": "u1"}),
        ("users", "kunde;alter\nk1;30\nk2;41\n", {"user_id": "k1"}),
        (
            "items",
            "1::Up, Up (2009)::A|B\n2::Heat::C\n",
            {"item_id": "1", "title": "Up, Up (2009)", "categories": "A|B"},
        ),
        ("items", "a,Lamp\nb,Book\nc,Pen\n", {"item_id": "a", "title": "Lamp"}),
        ("item list", "POST\n123\n456\n", {"item_id": "POST"}),
        ("item list", "Blue mug\nRed mug\n", {"item_id": "Blue mug"}),
        ("item list", "sku\nA1\n", {"item_id": "A1"}),
        ("pairs", "ghost,spirit\n1,2\n3,4\n", {"user_id": "ghost", "item_id": "spirit"}),
    ],
)
def test_the_first_row_of_data_is_read_into_its_roles(name, text, first):
    assert {role: values[0] for role, values in understand(text, name).items()} == first


@pytest.mark.parametrize(
    ("name", "text", "message", "cure", "value"),
    [
        ("ratings", "1,1,9,8,5,2000-07-12\n", "ratings.columns.rating=", {"rating": 5}, "5"),
        ("ratings", "1,1,17,4\n2,1,17,5\n", "could be the rating", {"rating": "4"}, "4"),
        (
            "ratings",
            "user,item,stars,score\n1,1,3,80\n",
            "'stars' and 'score'",
            {"rating": "stars"},
            "3",
        ),
        (
            "ratings",
            "user,item,Note (1-5)\n1,1,3\n",
            "no column is known to be the rating",
            {"rating": "note 1-5"},
            "3",
        ),
        (
            "ratings",
            "wer,was,wie\n1,1,3\n",
            "wer, was, wie",
            {"user_id": 1, "item_id": "was", "rating": 3},
            "3",
        ),
        (
            "trust",
            "from,to,opinion\na,b,-0.5\n",
            "'opinion' has values below 0",
            {"weight": "opinion"},
            "-0.5",
        ),
    ],
)
def test_an_ambiguous_column_is_refused_until_it_is_named(name, text, message, cure, value):
    with pytest.raises(InputError, match=message):
        understand(text, name)
    assert understand(text, name, columns=cure)[source(name).kind.value][0] == value


def test_a_half_known_header_is_not_taken_for_data():
    with pytest.raises(InputError, match=r"purchases\.columns\.item_id="):
        understand("ware,customer_id\nmug,ann\n", "purchases")


def test_the_date_is_found_beside_a_named_rating_and_can_be_left_unread():
    text = "1,1,9,8,5,2000-07-12\n"
    assert understand(text, columns={"rating": 5})["timestamp"] == ["2000-07-12"]
    assert "timestamp" not in understand(text, columns={"rating": 5, "timestamp": "none"})


@pytest.mark.parametrize(
    ("content", "told", "message"),
    [
        (b"\n\n", {}, "empty"),
        (bytes(range(256)), {}, "neither Parquet nor text"),
        (b"PK\3\4workbook", {}, "workbook"),
        ("1,2,3\n".encode("utf-16"), {}, "encoding=utf-16"),
        (b'{"user": 1, "item": 2, "rating": 3}\n', {}, "JSON"),
        (b"1,2\n3,4\n", {}, "needs user_id, item_id, rating"),
        (b"x" * (MAX_LINE + 1), {}, "limit of 1,000,000"),
        (b"user,item,rating" + b",x" * 2000, {}, "limit is 2,000"),
        (b"1,2,3\n", {"columns": {"rating": 9}}, "from 1 to 3"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_table_is_refused(content, told, message):
    with pytest.raises(InputError, match=message):
        understand(content, **told)


@pytest.mark.parametrize("told", [{"encoding": "klingon"}, {"scale": [5, 1]}, {"date_order": "up"}])
def test_impossible_settings_are_refused(told):
    with pytest.raises(ValidationError):
        InputSettings(ratings=told)


WORDS = st.text("ab7é,;| \"'\\\n", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(WORDS, WORDS, st.integers(1, 5).map(str)), min_size=1, max_size=8),
    st.sampled_from(",;\t| "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(range(3)),
)
def test_any_table_that_csv_writes_reads_back(rows, separator, quoting, ending, order):
    roles, out = ("user_id", "item_id", "rating"), io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows([row[i] for i in order] for row in [roles, *rows])
    found = understand(out.getvalue())
    assert list(zip(*(found[role] for role in roles), strict=True)) == rows


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text("ab07-_é", min_size=1, max_size=4)] * 2), min_size=1, max_size=15),
    st.sampled_from(dialect.SEPARATORS),
    st.booleans(),
)
def test_any_table_without_a_header_reads_back(pairs, separator, commas):
    rating = "3,5" if commas and separator not in ", " else "3.5"
    found = understand("".join(separator.join([*pair, rating]) + "\n" for pair in pairs))
    assert list(zip(found["user_id"], found["item_id"], strict=True)) == pairs
    assert set(found["rating"]) == {rating}


def test_a_stray_quote_swallows_no_other_line():
    lines = ['1,"Great', "2,fine", '3,"two', 'lines"', '4,"never closed', "5,last"]
    expected = ['1,"Great', "2,fine", '3,"two\nlines"', '4,"never closed', "5,last"]
    assert list(Grammar(",").records(lines)) == expected


def test_quotes_may_be_escaped_with_a_backslash():
    assert Grammar(",").split(r'"say \"hi\", Al","C:\",x') == ['say "hi", Al', "C:\\", "x"]


@pytest.mark.parametrize(
    ("values", "others", "mark"),
    [
        (["3,5", "4"], [], ","),
        (["1,200"], ["2.55"], "."),
        (["1.200"], ["2,55", "Oslo"], ","),
        (["1.234,5"], [], ","),
        (["4"], [], None),
    ],
)
def test_the_decimal_mark(values, others, mark):
    assert numbers.decimal_mark(values, others, ";", source()) == mark


def test_a_mark_that_could_be_either_is_refused():
    with pytest.raises(InputError, match=r"'1,200'.*purchases\.decimal="):
        numbers.decimal_mark(["3", "1,200"], [], "\t", source("purchases"))


def test_one_date_settles_the_order():
    assert times.date_order(["1/12/2010", "13/12/2010 08:26"], source()) == "day-first"
    assert times.date_order(["1/12/2010", "12/13/10"], source()) == "month-first"
    assert times.date_order(["2010-12-01", ""], source()) is None
    with pytest.raises(InputError, match=r"'1/12/2010'.*ratings\.date_order=day-first"):
        times.date_order(["1/12/2010"], source())
    with pytest.raises(InputError, match="'13/1/2010' is day-first but '1/13/2010'"):
        times.date_order(["13/1/2010", "1/13/2010"], source())


STARS = Counter({1: 100, 2: 200, 3: 1000, 4: 3000, 5: 4000})


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (STARS + Counter({0: 3, 6: 2, -1: 1, 50: 1}), (1, 5)),
        (STARS + Counter({99: 200}), (1, 5)),
        (STARS + Counter({0: 500}), (0, 5)),
        ({1: 1, 4: 5000, 5: 5000}, (1, 5)),
        ({0: 1, 6: 5000, 9: 5000, 10: 1}, (0, 10)),
        ({1: 3, 3: 3, 5: 3, 999: 1}, (1, 5)),
        ({2: 1, 9: 1}, (2, 9)),
        ({-1: 2, 1: 98}, (-1, 1)),
        ({round(1.3**k): 5000 // k**2 + 1 for k in range(1, 50)}, (1, round(1.3**49))),
    ],
)
def test_strays_do_not_move_the_scale_and_rare_ratings_stay_on_it(counts, expected):
    assert scale.infer([scale.Bin(value, value, n) for value, n in counts.items()]) == expected


def test_equal_ratings_give_a_scale_of_some_width():
    assert [scale.widened(v, v) for v in (4, 0, -1)] == [(0, 4), (0, 1), (-1, 0)]
