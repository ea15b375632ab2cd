import runpy

import pytest
from runs import ROOT

from trustrec_spark.config import PRESETS, RecommendSettings, Settings
from trustrec_spark.config.loader import load
from trustrec_spark.errors import InputError

TOML = '# café\nmodel = "svd"\n\n[recommend]\ntop_n = 3\ninclude_seen = true\n'


def test_flags_beat_the_file_which_beats_the_preset(tmp_path, monkeypatch):
    preset = {"recommend": {"top_n": 7, "include_seen": False}, "publish": {"keep_runs": 2}}
    monkeypatch.setitem(PRESETS, "svd", preset)
    (tmp_path / "s.toml").write_text(TOML)
    settings = load(str(tmp_path / "s.toml"), ["recommend.top_n=5"])
    assert (settings.recommend.top_n, settings.recommend.include_seen) == (5, True)
    assert settings.publish.keep_runs == 2
    assert (
        Settings(model="svd", recommend=RecommendSettings(include_seen=True)).recommend.top_n == 7
    )


def test_values_need_no_quotes():
    given = ["model=FST-CF", "ratings.scale=[1, 5]", "recommend.include_seen = True"]
    settings = load(None, [*given, "ratings.columns.user_id=Kunde Nr"])
    assert (settings.model, settings.ratings.scale) == ("fst-cf", (1, 5))
    assert settings.recommend.include_seen
    assert settings.ratings.columns.user_id == ("Kunde Nr",)


@pytest.mark.parametrize("saved", ["\ufeff" + TOML, TOML.replace("\n", "  \r\n"), TOML.strip()])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "s.toml").write_bytes(saved.encode())
    clean = Settings(model="svd", recommend={"top_n": 3, "include_seen": True})
    assert load(str(tmp_path / "s.toml")) == clean


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (TOML.encode("utf-16"), "Save it as UTF-8"),
        (TOML.replace('"svd"', "“svd”").encode(), "line 2.*straight quotes"),
        (TOML.replace("[recommend]", "[recomend]").encode(), "Did you mean recommend.top_n"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, saved, message):
    (tmp_path / "s.toml").write_bytes(saved)
    with pytest.raises(InputError, match=f"s.toml.*{message}"):
        load(str(tmp_path / "s.toml"))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("recommend.topn=3", "recommend.topn is not a setting. Did you mean recommend.top_n?"),
        ("top_n=3", "Did you mean recommend.top_n?"),
        ("ratings.columns.user=a", "Did you mean ratings.columns.user_id?"),
        ("recommend.top_n=ten", "recommend.top_n = 'ten'"),
        ("recommend.top_n", "section.key=value"),
        ("model=als", "'fst-cf'"),
    ],
)
def test_a_bad_assignment_says_what_to_write(assignment, message):
    with pytest.raises(InputError) as error:
        load(None, [assignment])
    assert message in str(error.value)


def test_the_example_file_loads():
    assert load(str(ROOT / "conf" / "settings.toml")) != Settings()


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text() == page, "run: python docs/settings.py"
