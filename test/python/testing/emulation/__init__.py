"""What the emulator's tests share."""
