"""The experiments of the two papers, rerun through the public API."""

RUNS = {
    "ljung-arx": 200,
    "ljung-fir": 200,
    "s3i-illustrations": 50,
    "s3i-benchmark": 1000,
    "s3i-readings": 50,
    "s3i-assessment": 60,
}
"""The default number of runs of each study, which is the ``STUDY`` of the module of its name."""
