"""`make bench`: interp against a plain loop over a stock HookedTransformer, measured in turns."""
