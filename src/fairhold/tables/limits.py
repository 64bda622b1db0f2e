"""The largest tables and schemas that fairhold accepts."""

MAX_COLUMNS = 5_000
"""Feature columns in a table."""
MAX_FILE_COLUMNS = 10_000
"""Columns in a text file, whether they are used or not."""
MAX_FEATURES = 20_000
"""Features once categories are one-hot encoded."""
MAX_STRATA = 1_024
"""Combinations of sensitive values, times the classes."""
MAX_CLASSES = 100
"""Classes of the label."""
MAX_NAME = 200
"""Characters in the name of a column, a category, a class or a group."""
