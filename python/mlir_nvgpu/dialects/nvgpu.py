"""The ops, types and enums of the nvgpu dialect."""

# ruff: noqa: F401, F403

from .._mlir_libs._nvgpu import (
    DeviceAsyncTokenType,
    MBarrierGroupType,
    MBarrierTokenType,
    TensorMapDescriptorType,
    WarpgroupAccumulatorType,
    WarpgroupMatrixDescriptorType,
)
from ._nvgpu_enum_gen import *
from ._nvgpu_ops_gen import *
from ._nvgpu_ops_gen import _Dialect
