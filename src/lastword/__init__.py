"""lastword."""
