"""The benchmark: its rows, the order of their runs, and their verdicts."""
