"""Find fake profiles and the items that they attack. The method is in docs/shilling.md."""

from trustrec_spark.shilling.simulator import ATTACKS, Attack, attack
from trustrec_spark.shilling.stage import find_suspects

__all__ = ["ATTACKS", "Attack", "attack", "find_suspects"]
