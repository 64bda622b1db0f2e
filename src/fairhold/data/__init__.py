"""Clients' rows: sites, partitions and data sets."""
