"""Arithmetic only: its rules, problems, variables, sampling, counterfactuals, marking, and the token layout."""
