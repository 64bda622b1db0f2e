"""A site: its bundle, its table, its log and its answers."""
