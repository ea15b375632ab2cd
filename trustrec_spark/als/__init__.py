"""Alternating least squares on blocks: the loop, and the objectives that it can fit."""
