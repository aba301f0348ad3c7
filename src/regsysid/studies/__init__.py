"""The experiments of the two papers, rerun through the public API."""

NAMES = (
    "ljung-arx",
    "ljung-fir",
    "s3i-illustrations",
    "s3i-benchmark",
    "s3i-readings",
    "s3i-assessment",
)
"""Each is the ``STUDY`` of the module that has its name."""
