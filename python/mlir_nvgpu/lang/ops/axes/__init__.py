"""What moves or combines the elements of a tile along its axes."""
