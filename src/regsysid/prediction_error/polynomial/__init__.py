"""The structure behind output-error, ARMAX and Box–Jenkins models."""
