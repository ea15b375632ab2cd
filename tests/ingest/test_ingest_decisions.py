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
from trustrec_spark.ingest import dialect, scale, strays, times, values
from trustrec_spark.ingest.columns import choose
from trustrec_spark.ingest.dialect import MAX_LINE
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.questions import asking
from trustrec_spark.ingest.rivals import Sample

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
    with asking([given]):
        places = choose(Sample(layout.header and list(layout.header), columns), given)
    return {role: columns[own[0]] for role, own in places.items()}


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
    assert {role: cells[0] for role, cells in understand(text, name).items()} == first


@pytest.mark.parametrize(
    ("name", "text", "message", "cure", "value"),
    [
        ("ratings", "1,1,9,8,5,2000-07-12\n", "ratings.columns.rating=", {"rating": 5}, "5"),
        ("ratings", "1,1,17,4\n2,1,17,5\n", "could be the rating", {"rating": "4"}, "4"),
        (
            "ratings",
            "user,item,stars,score\n1,1,3,80\n",
            "'stars' .* and 'score'",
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
            "'wer' .* or 'was' .* or 'wie'",
            {"user_id": 1, "item_id": "was", "rating": 3},
            "3",
        ),
        (
            "trust",
            "from,to,opinion\na,b,-0.5\n",
            "'opinion' .*-0.5.* could be the weight",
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
        (b'[{"user": 1, "item": 2, "rating": 3}]', {}, "Save it as JSON lines"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), {}, "Save a workbook as CSV"),
        (b"user$item$rating$note\n1$2$3$good, long, dull\n", {}, r"separator='\$'"),
        (b"1~2~3~good, long, dull\n", {}, "separator='~'"),
        (b"1,2\n3,4\n", {}, "needs user_id, item_id, rating"),
        (b"x" * (MAX_LINE + 1), {}, "limit of 1,000,000"),
        (b"1,2,3\n", {"columns": {"rating": 9}}, "from 1 to 3"),
    ],
    ids=range(11),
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
    assert list(dialect.records(lines, ",")) == expected


def test_quotes_may_be_escaped_with_a_backslash():
    found = dialect.records([r'"say \"hi\", Al",x', r'"C:\",x'], ",")
    assert [dialect.split(record, ",")[0] for record in found] == ['say "hi", Al', "C:\\"]


@pytest.mark.parametrize(
    ("cells", "others", "mark"),
    [
        (["3,5", "4"], [], ","),
        (["1,200"], ["2.55"], "."),
        (["1.200"], ["2,55", "Oslo"], ","),
        (["1.234,5"], [], ","),
        (["4"], [], None),
    ],
)
def test_the_decimal_mark(cells, others, mark):
    assert values.decimal_mark(cells, others, ";", source()) == mark


def test_a_mark_that_could_be_either_is_refused():
    given = source("purchases")
    with pytest.raises(InputError, match=r"'1,200'.*purchases\.decimal="), asking([given]):
        values.decimal_mark(["3", "1,200"], [], "\t", given)


def test_one_date_settles_the_order():
    assert times.date_order(["1/12/2010", "13/12/2010 08:26"], source()) == "day-first"
    assert times.date_order(["1/12/2010", "12/13/10"], source()) == "month-first"
    assert times.date_order(["2010-12-01", ""], source()) is None


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["1/12/2010"], r"'1/12/2010'.*ratings\.date_order=day-first"),
        (["13/1/2010", "1/13/2010"], "'13/1/2010' is day-first but '1/13/2010'"),
    ],
)
def test_dates_that_settle_no_order_are_a_question(dates, message):
    with pytest.raises(InputError, match=message), asking([given := source()]):
        times.date_order(dates, given)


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


def lines(header, row, count=30):
    return "\n".join([*filter(None, [header]), *map(row, range(count))])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ratings", lines("", lambda n: f"{n},{n // 8},{100 + n % 8},60"), "numbers the rows"),
        ("purchases", lines(",0,1", lambda n: f"{n},u{n // 8},i{n % 8}"), "user_id=2"),
        ("purchases", lines("user,item,y", lambda n: f"u,i{n},{n % 2}"), "quantity=y"),
        ("purchases", lines("user,item,rated", lambda n: f"u,i{n},{n < 9}"), "quantity=rated"),
        ("purchases", "customer,sku,weight\na,ebook,0\nb,lamp,2\n", "how heavy"),
        ("purchases", "user,item,weight\na,pen,20\nb,pen,20\nb,lamp,900\n", "how heavy"),
        ("ratings", lines("userId,a,b,c,d,e", lambda n: f"u{n},0,{n % 5},,3,0"), "one row per"),
        ("ratings", lines("", lambda n: f"u{n},0,{n % 5},0,3,0"), "one row per"),
        ("purchases", lines("", lambda n: f"{n} " + "71 " * (2 + n % 5)), "one row per"),
        ("ratings", lines("0,1,2", lambda n: f"{n // 8},{n % 8},3"), "header=true"),
    ],
    ids=range(10),
)
def test_a_table_that_would_be_misread_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        understand(text, name)


@pytest.mark.parametrize(
    "row", ["{user},{n},3.0", "{user},i{n},3", "1{user},{n},3", "{next},{n},3"]
)
def test_the_header_that_pandas_numbers_is_no_rating(row):
    text = lines("0,1,2", lambda n: row.format(user=n // 8, n=n, next=n // 8 + 1))
    assert len(understand(text)["user_id"]) == 30


def test_a_first_link_from_0_to_1_is_a_link():
    assert len(understand(lines("", lambda n: f"{n} {n + 1}"), "trust")["truster"]) == 30


def test_rows_above_the_header_are_data_and_titles_are_not():
    text = "Ratings,May,\n1,a,3\n2,b,4.5\nuser,item,rating\n3,c,5\n"
    assert understand(text)["user_id"] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("ratings", "user_id:token,item_id:token,rating:float,timestamp:float"),
        ("ratings", "user_id,parent_asin,liked,TRANSACTION_DT"),
        ("ratings", "user_idx,item_idx,relevance,timestamp"),
        ("purchases", "query_id,item_id,weight,t_dat"),
    ],
)
def test_other_recommenders_names_are_known(name, header):
    found = understand(f"{header}\nu,i,3,2024-01-31\n", name)
    assert [found[role][0] for role in source(name).kind.roles[:4]] == ["u", "i", "3", "2024-01-31"]


@pytest.mark.parametrize(
    "text", ["user,item,what\nu,i,view\n", "u,i,pv\n", "user,item,qty,bought\nu,i,1,0\n"]
)
def test_the_type_of_event_is_known_by_its_words(text):
    assert "event_type" in understand(text, "purchases")


@pytest.mark.parametrize(
    ("counts", "doubt"),
    [
        (STARS + Counter({-1: 900}), "unrated=-1"),
        (STARS + Counter({999: 600}), "unrated=999"),
        (STARS + Counter({98: 300, 99: 400}), "unrated=99"),
        ({n: 1000 // n for n in range(1, 400, 3)}, "counts"),
        (STARS + Counter({0: 900}), None),
        ({1: 50, 3: 50, 4: 50, 5: 50}, None),
        ({-2: 9, -1: 9, 1: 9, 2: 9}, None),
        ({n: 1 + n for n in range(101)}, None),
        (dict.fromkeys(range(1000, 2800, 20), 5), None),
    ],
)
def test_codes_and_counts_are_not_taken_for_ratings(counts, doubt):
    found = scale.doubt([scale.Bin(value, value, n) for value, n in counts.items()], named=True)
    answers = [f"{key}={value}" for key, value in found.answers] if found else []
    assert doubt in " ".join([found.cause, *answers]) if doubt else found is None


YEAR = [(day, day + 6, 700) for day in range(19_000, 19_364, 7)]  # first day, last day, rows


@pytest.mark.parametrize(
    ("honest", "stray"),
    [
        (YEAR, [(47_000, 47_001, 8)]),
        (YEAR, [(47_000, 47_000, 9000)]),  # a placeholder
        (YEAR, [(21_001, 21_001, 3)]),  # just past the present
        (YEAR, [(19_700, 19_701, 3), (19_950, 19_950, 2)]),  # mistyped years
        (YEAR, [(0, 0, 50_000)]),
        (YEAR, [(11_000, 11_000, 4)]),
        ([*YEAR, (20_500, 20_501, 150)], []),  # a shop that has just opened again
        ([*YEAR, (20_500, 20_500, 900)], []),
        ([*YEAR, *((day, day, 1) for day in range(19_400, 20_400, 60))], []),  # a thin tail
        ([(a + 9000, b + 9000, n) for a, b, n in YEAR], []),  # a simulation
    ],
)
def test_stray_times_do_not_move_the_present(honest, stray):
    def weeks(days):
        return [strays.Week(first * 86_400, last * 86_400, n) for first, last, n in days]

    assert strays.without_strays(weeks(honest + stray), 21_000 * 86_400) == weeks(honest)
