"""Upstream's bindings import this module by name to learn which dialects a context gets."""

from ._nvgpu import register_dialects

__all__ = ["register_dialects"]
