"""What reads and writes global and shared memory."""
