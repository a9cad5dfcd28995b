"""The ways from vector ops to tensor cores, each ending on the emulator."""

import re
from dataclasses import dataclass

import mlir_nvgpu as nv

from testing.harness import try_opt

WMMA_OP = re.compile(
    r"amdgpu\.wmma 16x16x16 (%\S+) \* (%\S+) \+ (%\S+) ?(\{.*\})? "
    r": vector<16x(\w+)>, vector<16x\w+>, vector<(\d+)x(\w+)>"
)


def convert(source, *passes):
    """Runs passes that must have nothing to remark on."""
    result = try_opt(source, *passes)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def rdna3_model(name, attributes, element, size, accumulator):
    """A function that does what RDNA3's instruction does with the registers of 32 lanes.

    Lane l holds row l % 16 of A and column l % 16 of B. Register v of C holds row 2 * v + l / 16
    of that column, and the opsel half of it if C has 16 bits. Odd registers take A from the upper
    lanes, which must hold the same, and the half of a register that is not written becomes NaN.
    """
    is_float = element != "i8"
    wide, kind = ("f32", "f") if is_float else ("i32", "i")
    inputs, sums = f"vector<16x{element}>", f"vector<{size}x{accumulator}>"
    extend_a, extend_b = (
        "extf" if is_float else "extui" if f"unsigned{x}" in attributes else "extsi" for x in "AB"
    )
    is_half = size == "16"
    poison = {"f16": "0x7E00", "bf16": "0x7FC0", "f32": "0x7FC00000", "i32": "0"}[accumulator]
    return f"""
    func.func private @{name}(%a: {inputs}, %b: {inputs}, %c: {sums}) -> {sums} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %c16 = arith.constant 16 : index
      %width = arith.constant 32 : i32
      %lane = gpu.lane_id
      %x = arith.{extend_a} %a : {inputs} to vector<16x{wide}>
      %y = arith.{extend_b} %b : {inputs} to vector<16x{wide}>
      %unwritten = arith.constant dense<{poison}> : {sums}
      %d = scf.for %v = %c0 to %c8 step %c1 iter_args(%done = %unwritten) -> {sums} {{
        %holder = affine.apply affine_map<(v, l) -> (2 * v + l floordiv 16 + v mod 2 * 16)>(
            %v, %lane)
        %from = arith.index_cast %holder : index to i32
        %slot = affine.apply
            affine_map<(v) -> (v * {1 + is_half} + {int("subwordOffset = 1" in attributes)})>(%v)
        %held = vector.extract %c[%slot] : {accumulator} from {sums}
        %first = arith.{"extf" if is_half else "bitcast"} %held : {accumulator} to {wide}
        %sum = scf.for %k = %c0 to %c16 step %c1 iter_args(%so_far = %first) -> {wide} {{
          %own = vector.extract %x[%k] : {wide} from vector<16x{wide}>
          %left, %valid = gpu.shuffle idx %own, %from, %width : {wide}
          %right = vector.extract %y[%k] : {wide} from vector<16x{wide}>
          %product = arith.mul{kind} %left, %right : {wide}
          %next = arith.add{kind} %so_far, %product : {wide}
          scf.yield %next : {wide}
        }}
        %result = arith.{"truncf" if is_half else "bitcast"} %sum : {wide} to {accumulator}
        %more = vector.insert %result, %done[%slot] : {accumulator} into {sums}
        scf.yield %more : {sums}
      }}
      return %d : {sums}
    }}"""


def with_rdna3_model(lowered):
    """Each `amdgpu.wmma` as a call, so that the code of all 32 lanes can run on the CPU."""
    names = {}

    def call(op):
        a, b, c, *form = op.groups(default="")
        name = names.setdefault(tuple(form), f"rdna3_{len(names)}")
        inputs, sums = f"vector<16x{form[1]}>", f"vector<{form[2]}x{form[3]}>"
        signature = f"({inputs}, {inputs}, {sums}) -> {sums}"
        return f"func.call @{name}({a}, {b}, {c}) {{no_inline}} : {signature}"

    text = WMMA_OP.sub(call, lowered).rstrip().removesuffix("}")
    text = re.sub(r"llvm\.fence .*", "", text)
    text = re.sub(r'llvm\.call_intrinsic "llvm.amdgcn.wave.barrier".*', "nvgpu.warp_barrier", text)
    assert "amdgpu." not in text
    return text + "".join(rdna3_model(name, *form) for form, name in names.items()) + "\n}\n"


@dataclass(frozen=True)
class Route:
    options: str
    arch: str = "sm_80"
    opselect: int | None = None

    @property
    def flag(self):
        return f"--convert-vector-to-gpu={self.options}"

    @property
    def op(self):
        """What the converted IR multiplies with."""
        return "nvgpu.mma.sync" if "use-nvgpu" in self.options else "gpu.subgroup_mma_compute"

    def compile(self, source):
        converted = convert(source, self.flag)
        assert "vector.contract" not in converted
        return self.compile_converted(converted)

    def compile_converted(self, converted):
        if self.opselect is not None:
            flag = f"--convert-gpu-wmma-to-amdgpu=opselect={self.opselect}"
            converted = with_rdna3_model(convert(converted, flag))
        return nv.compile(converted, arch=self.arch, device="emulator", profile=True)

    def ran_on_tensor_cores(self, program):
        """Of the latest call. In RDNA3's place, only the model has calls or shuffles."""
        if self.opselect is not None:
            return "rdna3_" in program.ptx
        return all(profile.total.tensor_core_instructions for profile in program.profiles)


WMMA = Route("")
NVGPU = Route("use-nvgpu", "sm_89")
RDNA3 = Route("arch=gfx1100", opselect=0)
RDNA3_HIGH = Route("arch=gfx1100", opselect=1)
