"""Regression on a sum of modes whose number and poles are unknown, by Markov chain Monte Carlo."""
