"""The rows of the compatibility table: what each runs, how it is judged, and how it is shown."""
