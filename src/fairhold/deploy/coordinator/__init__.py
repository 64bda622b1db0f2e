"""The coordinator: its roster, and a run with real sites."""
