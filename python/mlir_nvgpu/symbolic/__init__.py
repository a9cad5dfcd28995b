"""The arithmetic of launches, on numbers and on symbols that stand for those of a later launch."""
