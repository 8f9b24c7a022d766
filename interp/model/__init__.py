"""A model is a frozen spec and a dict of weights; two engines compute it."""
