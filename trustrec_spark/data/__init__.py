"""A data set: its tables, the same on blocks, and the way back to the original ids."""
