"""Starts and orders for state-space, process and grey-box models."""
