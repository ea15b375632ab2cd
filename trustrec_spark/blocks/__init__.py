"""Matrices cut into blocks of rows, and the steps by which blocks compute and write to each other.

Of B blocks, block b owns the ids b, b + B, b + 2B, ... so that id // B is a row's place in it.
"""
