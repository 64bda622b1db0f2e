"""Bytes to typed columns: files, data frames and arrays."""
