"""Pure functions from a checked graph to a cheaper one, whose results have the same bits."""
