"""Find fake profiles and the items that they attack. The method is in docs/shilling.md."""

from trustrec_spark.shilling.forger import ATTACKS, Attack
from trustrec_spark.shilling.simulator import attack
from trustrec_spark.shilling.stage import find_suspects, suspects_of
from trustrec_spark.shilling.summary import checked, held_back

__all__ = ["ATTACKS", "Attack", "attack", "checked", "find_suspects", "held_back", "suspects_of"]
