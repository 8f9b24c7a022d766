"""Recipes and the one training loop, which yields states and writes nothing."""
