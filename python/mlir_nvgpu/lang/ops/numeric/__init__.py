"""What works on each element of a tile by itself."""
