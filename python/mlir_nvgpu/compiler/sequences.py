"""Applies transform sequences: the one that a module carries, and the one that a script makes."""

from collections.abc import Callable

from mlir_nvgpu.compiler.diagnostics import Position, position_of
from mlir_nvgpu.compiler.operations import children, descendants, ir, run_passes

# Gives the module with the transform sequence for a payload and an architecture.
Scheduler = Callable[[ir.Module, str], ir.Module]

_PAYLOAD_TAG = "nvgpu.payload"


def apply_sequence(sequence: ir.Operation, payload: ir.Module) -> ir.Module:
    """What the module with a transform sequence makes of a copy of `payload`."""
    # Side by side, so that a pass on the whole payload does not run on the sequence too.
    both = ir.Module.create(payload.operation.location)
    sequence.clone(ir.InsertionPoint(both.body))
    copy = payload.operation.clone(ir.InsertionPoint(both.body))
    copy.attributes["transform.target_tag"] = ir.StringAttr.get(_PAYLOAD_TAG)
    run_passes(both, f"transform-interpreter{{debug-payload-root-tag={_PAYLOAD_TAG}}}")
    result = _as_module(children(both.operation)[1])
    del result.operation.attributes["transform.target_tag"]
    return result


def apply_own_sequence(module: ir.Module) -> ir.Module:
    """Runs the transform sequence that `module` carries, if any, and leaves only the payload."""
    interpret = "transform-interpreter," if _has_transform_ops(module.operation) else ""
    run_passes(module, f"{interpret}nvgpu-erase-schedule")
    # The payload may have had a module of its own, beside the sequence's.
    left = children(module.operation)
    return _as_module(left[0]) if [op.name for op in left] == ["builtin.module"] else module


def may_have_side_effects(contents: bytes) -> bool:
    """False only if no transform op in this text or bytecode prints or runs a pass by name."""
    return b"transform" in contents and (b"print" in contents or b"registered_pass" in contents)


def ring_steps(sequence: ir.Module) -> dict[Position | None, Position | None]:
    """For each contraction, the last step of a script that sets the size of its ring.

    The location of such a step is its own, fused with the contraction's.
    """
    locations = (op.location for op in descendants(sequence.operation))
    pairs = (each.locations for each in locations if each.is_a_fused())
    return {position_of(pair[1]): position_of(pair[0]) for pair in pairs}


def _as_module(nested: ir.Operation) -> ir.Module:
    module = ir.Module.create(nested.location)
    for attribute in nested.attributes:
        module.operation.attributes[attribute] = nested.attributes[attribute]
    for op in children(nested):
        module.body.append(op)
    return module


def _has_transform_ops(module: ir.Operation) -> bool:
    return any(
        _has_transform_ops(op) if op.name == "builtin.module" else op.name.startswith("transform.")
        for op in children(module)
    )
