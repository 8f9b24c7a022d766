"""Arithmetic only: problems, token layout, carries, sampling, marking answers, predictions files."""
