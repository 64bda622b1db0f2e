"""Carrying sealed messages over Flower. Nothing else knows Flower's internals."""
