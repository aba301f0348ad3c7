"""Measured records: arrays, files and time axes."""
