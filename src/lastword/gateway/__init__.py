"""`lastword serve`: the repair core behind a base URL, for clients in any language."""
