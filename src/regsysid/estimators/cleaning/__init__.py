"""What is done to a record before any fit: checks, wild samples and missing ones."""
