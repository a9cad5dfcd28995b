"""The transform ops of the nvgpu dialect."""

from .._nvgpu_transform_ops_gen import *  # noqa: F403
