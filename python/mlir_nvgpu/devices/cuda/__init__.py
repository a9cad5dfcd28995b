"""Runs cubins through NVIDIA's driver. Its bindings are slow to load, so import it late."""
