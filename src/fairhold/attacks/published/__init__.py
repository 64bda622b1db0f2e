"""Attacks from the literature, one file for each paper."""
