"""Whether the accounts behind a surge have other items to be judged by, which are their cover."""

import numpy as np
from scipy import sparse

from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.shilling import scripts

SAMPLE = 200  # of an item's raters, whose profiles are compared
COMMON, UNIVERSAL = 1 / 5, 2 / 3  # shares of a group that have an item
FORM_ITEMS, FORM_SHARE = 25, 0.75  # a form has about so many items, and is so much of a profile
WHOLE = 2**14  # shares are summed in whole parts of this, so that their order does not matter


def of_groups(
    targets: Array, members: Blocked[Csr], profiles: Blocked[Csr], counts: Array
) -> tuple[Array, Array]:
    """Whether each target's group has cover, and the items that cannot serve to judge anybody by.

    Those are the items that owe most of their audience to a group, and the few, if any, that
    many of a group share. Profiles that are mostly the group's own items and a few more
    that it shares have no cover: they come from a form, an onboarding screen or a club.
    """
    sampled, width = np.minimum(SAMPLE / counts[targets], 1), len(counts)

    def shared_items(own: Csr, rows: Csr, block: Block) -> sparse.csr_array:
        """Group × item: the members who have it, and below that its share in their profiles."""
        luck = hash_random.uniform(own.row_of_entry * block.count + block.index, stream=4)
        sample = own.where((own.values > 0) & (luck < sampled[own.columns]))
        users = np.flatnonzero(sample.sizes)
        groups = sample.take(users).as_scipy(len(targets)).T.tocsr()
        theirs = scripts.thinned(rows.take(users))
        both = theirs, theirs.scaled(WHOLE // theirs.sizes)
        return sparse.vstack([groups @ each.as_scipy(width) for each in both], format="csr")

    shared = zip_map(shared_items, members, profiles, members.grid.each()).reduce().sorted_indices()
    columns, values = (np.split(x, shared.indptr[1:-1]) for x in (shared.indices, shared.data))
    covered, set_aside = np.zeros(len(targets), bool), np.zeros(width, bool)
    for group, target in enumerate(targets):
        items, have, weights = columns[group], values[group], values[len(targets) + group]
        size, other = have.max(initial=0), items != target
        share = have / (sampled[group] * counts[items])  # of each item's audience
        common, universal = have >= max(COMMON * size, 3), have >= UNIVERSAL * size
        own = common & (share >= 0.5)
        # A list that all were given, on which the surging item does not stand out.
        given = universal & (2 * share >= share[~other].sum())
        rest = np.sort(weights[other & ~own & ~given])[:-FORM_ITEMS]
        covered[group] = rest.sum() > (1 - FORM_SHARE) * weights[other].sum()
        few = [each for each in (common, universal) if each.sum() <= FORM_ITEMS]
        set_aside[items[np.any([own, *few], axis=0)]] = True
    return covered, set_aside
