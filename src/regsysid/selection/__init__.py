"""Choosing among models and judging them."""
