"""How the list model is fitted, on the whole data and on the ranker's samples alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from trustrec_spark.als.implicit import ImplicitObjective, noise_regularisation
from trustrec_spark.blocks.exchange import take
from trustrec_spark.blocks.values import Blocked, in_one_task, zip_map
from trustrec_spark.config.models import ListSettings
from trustrec_spark.data.activity import Activity, Clock, Scale, activity_of
from trustrec_spark.data.log import Log
from trustrec_spark.items.neighbours import Neighbours, kept_neighbours, neighbours
from trustrec_spark.items.popularity import Popularity, popularity
from trustrec_spark.schemas import DataFacts, ModelFacts


class ItemSignals(NamedTuple):
    popularity: Popularity
    neighbours: Neighbours


@dataclass(frozen=True)
class ListParameters:
    """What follows from the data's facts and the settings."""

    clock: Clock
    scale: Scale
    with_history: bool
    neighbours: int
    objective: ImplicitObjective

    @staticmethod
    def of(facts: DataFacts, settings: ListSettings, model: ModelFacts) -> "ListParameters":
        """Of the `model`, its clock and any λ are kept, also where the events are other users'."""
        scale = facts.real_scale
        usual = noise_regularisation(facts.events, facts.users, facts.items)
        ridge = settings.regularisation or model.chosen.get("regularisation") or usual
        (then, mean_age), (_, now) = model.clock, facts.time_range or (0, 0)
        return ListParameters(
            Clock(max(then, now), mean_age),
            scale,
            facts.history_matters,
            kept_neighbours(facts.events),
            ImplicitObjective(
                scale, settings.rank, settings.confidence, ridge, settings.trust_pull
            ),
        )

    def activity(self, log: Log) -> Activity:
        return activity_of(log, self.clock, self.scale, self.with_history)


@in_one_task
def item_signals(
    parameters: ListParameters, log: Blocked[Log], items: int, anonymous: Blocked[Log] | None = None
) -> Blocked[ItemSignals]:
    activity = log.map(parameters.activity)
    strangers = (
        anonymous.map(replace(parameters, with_history=False).activity) if anonymous else None
    )
    known = popularity(activity, items, parameters.clock, parameters.scale, strangers)
    near = neighbours(activity, known, parameters.clock.mean_age > 0, parameters.neighbours)
    own = zip_map(
        lambda p, block: take(p, block.ids(items)), log.grid.broadcast(known), log.grid.each()
    )
    return zip_map(ItemSignals, own, near)
