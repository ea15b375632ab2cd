"""A random forest that learns from the moderator's labels and judges everyone else."""

import logging

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.shilling.paper import LINK_FEATURES
from trustrec_spark.shilling.surges import EDGES

log = logging.getLogger(__name__)
MAX_EXAMPLES = 100_000
REASON = "Rates in the way of the accounts labelled fake, or rates the same items."


def judge(data: Dataset, measured: DataFrame, min_labels: int) -> DataFrame | None:
    """`measured` with the forest's `suspicion` and `reason`, or None with too few labels.

    `measured` has each user's DTC, PTP and TS. Their DGC is the mean of `rating - mean` below.
    """
    labels = data.labels.join(data.pairs.where("rating IS NOT NULL"), "user", "left_semi")
    fakes, total = labels.agg(F.count_if("fake"), F.count("*")).collect()[0]
    if min(fakes, total - fakes) < min_labels:
        log.info("No classifier is trained: it needs %d labelled raters of each kind", min_labels)
        return None
    # Workers import this package too, and pyspark.ml would cost each of them a second.
    from pyspark.ml.classification import RandomForestClassifier
    from pyspark.ml.functions import vector_to_array

    users = settled(_features(data, measured, fakes / total), "user")
    # One partition in one order, so that the forest's draws do not depend on the cluster.
    examples = users.where("label IS NOT NULL").orderBy(F.xxhash64("user"), "user")
    forest = RandomForestClassifier(numTrees=50, maxDepth=6, featureSubsetStrategy="onethird")
    model = forest.setSeed(0).fit(examples.limit(MAX_EXAMPLES).coalesce(1))
    vote = F.round(vector_to_array(F.col("probability"))[1], 2)
    judged = model.transform(users.where("label IS NULL")).select("user", vote.alias("vote"))
    judged = settled(judged, "user")
    learned = judged.select("user", _rebased(judged, fakes / total).alias("learned"))
    reason = F.coalesce("reason", F.when(F.col("learned") >= 0.5, REASON))
    return measured.join(learned, "user", "left").withColumns(
        {"reason": reason, "suspicion": F.coalesce("learned", "suspicion")}
    )


def _features(data: Dataset, measured: DataFrame, fake_share: float) -> DataFrame:
    """user, label and features. `company` is the share of fakes among an item's other raters."""
    from pyspark.ml.feature import VectorAssembler

    labels = data.labels.selectExpr("user", "double(fake) AS label")
    ratings = data.pairs.where("rating IS NOT NULL").join(labels, "user", "left")
    items = ratings.groupBy("item").agg(
        F.expr("count(*) AS raters"),
        F.expr("avg(rating) AS mean"),
        F.expr("count_if(label = 1) AS fakes"),
        F.expr("count(label) AS labelled"),
    )
    low, high = data.facts.scale
    other_fakes, others = "fakes - coalesce(label, 0)", "labelled - int(label IS NOT NULL)"
    company = f"({other_fakes} + {2 * fake_share}D) / ({others} + 2)"
    features = [
        "count(*)",
        *(f"avg(int(rating > {low + cut * (high - low)}D))" for cut in EDGES),
        *(f"avg({x})" for x in ("rating", "mean", "rating - mean", "abs(rating - mean)")),
        *(f"{how}(ln(raters))" for how in ("avg", "stddev_pop")),
        *(f"{how}({company})" for how in ("avg", "max")),
        "stddev_pop(rating)",
    ]
    named = {f"x{number}": feature for number, feature in enumerate(features)}
    users = (
        ratings.join(items, "item", "inner")
        .groupBy("user", "label")
        .agg(*(F.round(F.expr(feature), 6).alias(name) for name, feature in named.items()))
    )
    if data.facts.links:
        of_links = (F.round(name, 6).alias(name) for name in LINK_FEATURES)
        users = users.join(measured.select("user", *of_links), "user", "inner")
    assembler = VectorAssembler(inputCols=users.columns[2:], outputCol="features")
    return assembler.transform(users).select("user", "label", "features")


def _rebased(judged: DataFrame, labelled_share: float) -> Column:
    """The forest's vote, for a population with fewer fakes than the labels have.

    A moderator labels far more fakes than a random sample would hold. The true share is estimated
    by expectation-maximisation from the histogram of votes, and Bayes' rule does the rest.
    """
    votes, users = np.reshape(sorted(judged.groupBy("vote").count().collect()), (-1, 2)).T
    votes, odds = votes.clip(0.01, 0.99), 1.0
    for _ in range(200 if len(votes) else 0):
        chances = odds * votes / (odds * votes + 1 - votes)
        share = np.clip(np.average(chances, weights=users), 1e-6, labelled_share)
        odds = float(share / (1 - share) * (1 - labelled_share) / labelled_share)
    vote = F.least(F.col("vote"), F.lit(0.99))
    return odds * vote / (odds * vote + 1 - vote)
