"""Numbers that are known only at a later launch."""
