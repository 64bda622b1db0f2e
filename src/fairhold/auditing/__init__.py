"""Measure any model's fairness on rows that several sites hold, when some sites may lie.

An audit is one exchange: a `question`, each site's counts (`site`), and a conclusion (`server`).
"""
