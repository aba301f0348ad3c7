"""Linear systems as arrays: recursions, filtering, sampling, balancing and subspace."""
