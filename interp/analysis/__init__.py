"""Measurements of an adder, each returned as a result with its tables and figures."""
