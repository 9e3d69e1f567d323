"""Checks on anything that a provider or an SDK returned."""
