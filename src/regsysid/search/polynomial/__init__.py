"""Starts and orders for output-error, ARMAX and Box–Jenkins models."""
