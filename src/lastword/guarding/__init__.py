"""Puts the guard in place: on one client (`client.py`), or on the whole process (`process.py`)."""
