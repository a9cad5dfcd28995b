"""What a kernel calls: each takes tiles, arrays and constants, checks them, and emits ops."""
