"""One short file a method: data in, model out."""
