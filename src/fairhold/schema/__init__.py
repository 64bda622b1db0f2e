"""Summaries, the one schema agreed from them, and the features and strata that it gives."""
