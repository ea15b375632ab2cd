"""Distributed alternating least squares: one loop, and the two objectives that it serves."""
