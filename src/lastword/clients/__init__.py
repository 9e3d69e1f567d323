"""Drivers of the repair core under each SDK and HTTP library."""
