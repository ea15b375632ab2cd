"""The tables of the shilling stage."""

# A user's events on `surge_items` are part of a surge, and `surge_reasons` has a sentence for each.
# Those on `held_items` are left out of the models, though the user may not be flagged. Of these,
# the ones on `counted_items` still count towards the item's popularity.
SUSPECTS = (
    "user int, flagged boolean, score double, dtc double, ptp double, ts double, dgc double, "
    "reason string, target_item int, held_items array<int>, counted_items array<int>, "
    "surge_items array<int>, surge_reasons array<string>"
)
# `action` is "capped", "reported" or "disliked". Of the `accounts`, `counted` still count.
HELD_BACK = "item int, accounts bigint, reason string, action string, counted bigint"
