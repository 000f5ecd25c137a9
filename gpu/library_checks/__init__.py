"""The programs of library.py. Each takes a scratch folder first, and does a step for each line it is sent."""
