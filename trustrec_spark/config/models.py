"""Settings of the trust, pmf and recommend stages."""

from typing import Annotated, Literal

from pydantic import Field

from trustrec_spark.config.base import Section

ModelName = Literal[
    "trustrec",
    "fst-cf",
    "it-pmf",
    "cf",
    "tubcf",
    "tsr",
    "pmf",
    "svd",
    "ttpmf",
    "trust-pmf",
    "popular",
]
Weighting = Literal[
    "trust", "hybrid", "direct", "mix", "binary", "implicit", "pearson", "declared", "none"
]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]


class NetworkSettings(Section):
    """How trust is worked out."""

    weight: Weighting = "trust"
    """What the models take for trust: `trust` (direct and indirect, F13), `hybrid` (F18),
    `direct` (F9), `mix` (half direct, half Pearson), `binary` (1 per edge), `implicit` (I14),
    `pearson` (F14), `declared` (the links as given) or `none`."""
    public_purchases: bool = False
    """Whether the site shows a user's purchases and views to anybody who follows them. Otherwise
    those pass along a link only where it is declared in both directions."""
    keep: Count = 50
    """Trustees kept per user (F16)."""
    threshold: Share = 0.005
    """Pairs and paths that are weaker than this are dropped (F16)."""
    implicit_neighbours: Annotated[int, Field(ge=0)] = 3
    """Each user's best by implicit trust, who become edges beside the declared links."""
    ptrust_share: Share = 0.1
    """IT-PMF's β: PTrust's share of implicit trust, against in-group membership (I14)."""
    groups: Annotated[int, Field(ge=1, le=64)] = 8
    """Groups that fuzzy c-means looks for."""
    own_share: Share = 0.7
    """FST-CF's α: a user's own view in direct trust, against their rare-item neighbours' (F9)."""
    direct_share: Share = 0.6
    """FST-CF's β: direct trust's share, against indirect trust (F13)."""
    max_hops: Annotated[int, Field(ge=1, le=6)] = 3
    """The longest trust path."""
    paths: Literal["declared", "all"] = "declared"
    """Paths follow the `declared` links, or `all` edges, the inferred ones too."""
    beam: Count | None = None
    """Paths of two or more hops kept per user. By default 10, falling to 4 from 100,000 users on.
    With `paths="all"` it is 20, and more on small data."""
    fan_out: Count | None = None
    """Edges of each user that paths may follow. By default a quarter of the beam, or 5."""
    max_raters: Count | None = None
    """Raters per item that a similarity search looks at. By default all of them on small data,
    and as many as keep the search's cost linear on large data."""


class PmfSettings(Section):
    """The rating model."""

    rank: Annotated[int, Field(ge=0, le=64)] = 10
    """Factors besides the bias."""
    iterations: Count = 12
    """Iterations of a cold start. A warm start takes a sixth of them."""
    biases: bool = True
    """Whether users and items have a bias."""
    features: bool = True
    """Whether a row's prior mean is learned from how much it has and what. Otherwise it is 0."""
    embedding: Annotated[int, Field(ge=0, le=256)] = 64
    """Width of the embedding of who has what among those features. 0 leaves it out."""
    alpha: Annotated[float, Field(gt=0, le=1)] | None = None
    """IT-PMF's α: a user's own share of a prediction (I15). By default it is learned."""
    predictor: Literal["factors", "neighbours"] = "factors"
    """`neighbours` predicts from trusted users' ratings (F19), and from factors without any."""


class ListSettings(Section):
    """The list model."""

    ranking: Literal["blend", "rating", "popularity"] = "blend"
    """What lists are ordered by: the ranker's blend of signals, predicted rating or popularity."""
    rank: Annotated[int, Field(ge=1, le=512)] = 64
    """Factors."""
    iterations: Count = 10
    """Iterations of a cold start. A warm start takes a sixth of them."""
    regularisation: Positive | None = None
    """λ on both sides' factors. By default it follows from the events per user and per item."""
    confidence: Weight = 5.0
    """What a user has counts 1 + this times as much as what they have not."""
    trust_pull: Weight = 0.1
    """The trust regulariser's λ_T, as a multiple of λ."""
    novelty: Share | None = None
    """Scores are divided by an item's recent users, plus 1, to this power. By default it is the
    most that costs no accuracy on held-back events."""


class RecommendSettings(Section):
    """What the lists hold."""

    top_n: Annotated[int, Field(ge=1, le=1000)] = 10
    """Items per list."""
    include_seen: bool = False
    """Whether a list may hold what the user already has, for shops where people buy again."""
    max_per_category: Count | None = None
    """The most items of one category in a list. An item counts for each of its categories."""
    new_item_places: Annotated[int, Field(ge=0, le=1000)] = 0
    """Places in each list that go to the best-suited items that nobody has taken yet."""
