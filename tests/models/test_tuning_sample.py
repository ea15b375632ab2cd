"""Tuning on a sample of data that is too large for one task."""

import numpy as np
import pytest
from tables import dataset

from trustrec_spark import schemas
from trustrec_spark.config.models import ListSettings
from trustrec_spark.pmf import tuning


def test_a_samples_regularisation_is_scaled_to_the_whole_data(spark, monkeypatch):
    random = np.random.default_rng(0)
    same = np.arange(1600)[:, None] % 4 == np.arange(60) % 4
    pairs = np.argwhere(random.random(same.shape) < np.where(same, 0.5, 0.02))
    data = dataset(spark, [(user, item, 5) for user, item in pairs])
    trust = schemas.empty(spark, schemas.TRUST)
    monkeypatch.setattr(tuning, "SAMPLE_EVENTS", len(pairs) // 8)

    def tuned(**given):
        alone = ListSettings(similar_users=0, related_items=0, popularity=0, **given)
        return tuning.choose(data, trust, alone)

    found = tuned()
    assert 150 < found.validation["users"] < 250
    assert found.validation["ndcg"] > 2 * found.validation["ndcg_popular"]
    # A taste group of the sample is 50 users by 15 items, half filled. At confidence 5 its factor
    # dies once λ passes about 6 · 0.5 · √(50 · 15) = 82, which is 210 for the whole data.
    alive, dead = (tuned(regularisation=value, confidence=5) for value in (130, 500))
    assert (alive.chosen["regularisation"], dead.chosen["regularisation"]) == (130, 500)
    assert alive.validation["ndcg"] == pytest.approx(found.validation["ndcg"], rel=0.1)
    assert dead.validation["ndcg"] < found.validation["ndcg"] / 2
