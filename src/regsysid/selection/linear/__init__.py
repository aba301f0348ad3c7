"""The steps of ``identify``: fit candidates, weigh them, average, reduce, and model the rest."""
