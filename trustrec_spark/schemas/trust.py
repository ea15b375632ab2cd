"""The table of the trust stage."""

# `levels` is the fuzzy trust vector of a direct edge. `path` is the strongest way from truster to
# trustee, and `social` says whether it starts with a declared link.
TRUST = (
    "truster int, trustee int, weight float, declared boolean, social boolean, direct float, "
    "indirect float, hops int, similarity float, implicit float, hybrid float, "
    "levels array<float>, path array<int>"
)
TRUST_FOR_MODELS = ["truster", "trustee", "weight", "declared", "social"]  # all that they read
TRUST_LEVELS = ("very low", "low", "medium", "high", "very high")
