"""Trying orders and delays under a criterion, for any estimator."""
