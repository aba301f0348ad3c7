"""The regression engine: least squares under a Gaussian prior that the data tune."""
