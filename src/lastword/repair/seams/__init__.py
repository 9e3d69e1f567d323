"""Where a later reply is joined to a cut answer, and the checks that a join must pass."""
