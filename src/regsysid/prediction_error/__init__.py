"""The prediction-error engine: one Gauss-Newton driver and the structures that it fits."""
