"""`trustrec evaluate`."""

import json
import logging
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click

from trustrec_spark.cli import options
from trustrec_spark.cli.console import say
from trustrec_spark.config import Settings
from trustrec_spark.config.loader import load
from trustrec_spark.errors import InputError
from trustrec_spark.jvm import files

log = logging.getLogger(__name__)
CHARTS = {"ndcg": "NDCG, all users: higher is better", "rmse": "RMSE, all users: lower is better"}


@click.command()
@options.inputs
@options.path_option("--output", "Each evaluation gets a new folder in this one.", required=True)
@options.settings
@options.rules
@click.option(
    "--models", metavar="A,B", help="By default, the model in the settings and popular. Also mllib."
)
@click.option(
    "--mllib", multiple=True, metavar="KEY=VALUE", help="A parameter of MLlib's ALS; repeatable."
)
@click.option("--without-trust", is_flag=True, help="Also score each model with no trust.")
@click.option("--split", type=click.Choice(["random", "time", "last"]), help="By default, random.")
@click.option(
    "--cut",
    type=click.DateTime(),
    metavar="DATE",
    help="Split by time, and test on the events from this date on (UTC).",
)
@options.path_option("--test", "A test set of your own, laid out like the ratings or purchases.")
@click.option(
    "--lists",
    multiple=True,
    metavar="NAME=PATH",
    help="Lists made elsewhere (user_id, item_id, rank) to score against --test; repeatable.",
)
@click.option("--attack", metavar="KIND", help="Also score each model under this push attack.")
@click.option(
    "--attack-size",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.05,
    show_default=True,
    help="Fake users, as a share of the real ones.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the random split and attack.")
def evaluate(
    inputs: Any,
    output: str,
    config: str | None,
    assignments: tuple[str, ...],
    models: str | None,
    mllib: tuple[str, ...],
    without_trust: bool,
    split: str | None,
    cut: datetime | None,
    test: str | None,
    lists: tuple[str, ...],
    attack: str | None,
    attack_size: float,
    seed: int,
    **rule_paths: str | None,
) -> None:
    """Score models side by side on held-out data."""
    from trustrec_spark import evaluation, ingest, recommend, shilling

    settings, theirs = load(config, assignments), _named("--lists", lists)
    if (test and (split or cut)) or (cut and split not in (None, "time")):
        raise InputError("Give one of --split, --cut and --test.")
    if theirs and not test:
        raise InputError("--lists needs --test: events that the lists' maker has not seen.")
    names = (models or f"{settings.model},popular").lower().split(",")
    if mllib:
        names.append("mllib")
    compared: dict[str, Any] = {}
    for name in map(str.strip, names):
        if name == "mllib":
            parameters = {key: _value(text) for key, text in _named("--mllib", mllib).items()}
            compared[name] = evaluation.Mllib(parameters, f"{output.rstrip('/')}/evaluations")
            continue
        compared[name] = load(config, assignments, model=name)
        if without_trust and compared[name].network.weight != "none":
            alone = load(config, [*assignments, "network.weight=none"], model=name)
            compared[f"{name} without trust"] = alone
    if twice := compared.keys() & theirs:
        raise InputError(f"--lists {min(twice)}: a model has that name. Choose another.")
    if attack is not None and attack not in shilling.ATTACKS:
        raise InputError(f"--attack {attack}: the kinds are {', '.join(shilling.ATTACKS)}.")
    plan = {"kind": attack, "size": attack_size, "seed": seed}
    split = "given" if test else "time" if cut else split or "random"
    with options.spark_for([*inputs.given().values(), test]) as spark:
        files.check_writable(spark, output)
        read = partial(ingest.read, spark)
        data = _described(read(inputs, settings))
        if test:
            own = ingest.Inputs(**{"ratings" if inputs.ratings else "purchases": test})
            held = _described(read(own, settings, extract_of=data.facts))
            parts = evaluation.given_split(data, held, settings.recommend.include_seen)
            if repeated := held.facts.events - parts.test.count():
                log.info("%s test pairs are in the input too, and are left out", f"{repeated:,}")
        elif split == "time":
            moment = int(cut.replace(tzinfo=UTC).timestamp()) if cut else None
            parts = evaluation.time_split(data, partial(read, inputs, settings), moment)
        elif split == "last":
            parts = evaluation.last_split(data)
        else:
            parts = evaluation.random_split(data, seed)
        for name, path in theirs.items():
            compared[name] = evaluation.Lists(ingest.read_lists(spark, path, parts.train))
        fakes = shilling.Attack.model_validate(plan) if attack else None
        rules = recommend.RuleInputs(**rule_paths)
        results = evaluation.evaluate(parts, compared, fakes, settings.recommend.top_n, rules)
        _publish(results, output, split, settings, data.facts.explicit)


def _named(option: str, words: tuple[str, ...]) -> dict[str, str]:
    pairs = {name: value for name, _, value in (word.partition("=") for word in words)}
    if len(pairs) < len(words) or not all([*pairs, *pairs.values()]):
        raise InputError(f"{option} takes NAME=VALUE, with each name once.")
    return pairs


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        raise InputError(f"--mllib: {text} is not a number, true or false.") from None


def _described(data: Any) -> Any:
    from trustrec_spark.ingest import describe

    for line in describe(data.facts):
        log.info("%s", line)
    return data


def _publish(results: Any, output: str, split: str, settings: Settings, rated: bool) -> None:
    from trustrec_spark.evaluation.tables import as_text, summary, tables, too_few
    from trustrec_spark.runs import report
    from trustrec_spark.runs.output import fresh_name

    rows, folder = results.collect(), f"{output.rstrip('/')}/evaluations/{fresh_name()}"
    short, full, warning = list(summary(rows, rated)), list(tables(rows)), too_few(rows, split)
    for table in (*short, *full):
        say(*as_text(table))
    if warning:
        say(warning, "")
    charts = {
        title: [
            (row.model if row.attack == "none" else f"{row.model}, attacked", row.value)
            for row in rows
            if (row.group, row.metric) == ("all", metric) and (rated or metric != "rmse")
        ]
        for metric, title in CHARTS.items()
    }
    page = {"summary": short, "tables": full, "charts": charts, "warning": warning}
    results.write.parquet(f"{folder}/results")
    html = report.render("evaluation.html", **page, split=split, k=settings.recommend.top_n)
    files.write_text(results.sparkSession, f"{folder}/report.html", html)
    say(f"Results: {folder}/results", f"Report:  {folder}/report.html")
