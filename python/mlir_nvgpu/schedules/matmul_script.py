"""The default schedule of a matmul. A script of your own can start as a copy of it."""

from mlir_nvgpu.schedules.handles import Contraction, Payload
from mlir_nvgpu.schedules.recipes import Recipe, Wishes, rank_recipes
from mlir_nvgpu.schedules.script import Script


def matmul(
    *,
    tile: tuple[int, int, int] | None = None,
    warps: int | None = None,
    stages: int | None = None,
    band: int = 8,
    tf32: bool = False,
    multiprocessors: int | None = None,
    recipe: Recipe | None = None,
) -> Script:
    """A script that gives each contraction, and the elementwise ops next to it, one kernel.

    `tile` is the M, N and K that a block multiplies at once, with `warps` warps, while a ring of
    `stages` slots is filled. Each is chosen from the target and the payload if it is None.
    Blocks go down `band` rows of tiles before they move right. f32 runs as tf32x3, unless `tf32`.
    The work is cut to suit the GPU's `multiprocessors`, if given. A `recipe` settles every choice.
    """
    if tile is not None and len(tile) != 3:
        raise ValueError(f"tile is {tile!r}, but must be three numbers: M, N and K")
    wishes = Wishes(tile, warps, stages, band, tf32, multiprocessors)

    def script(payload: Payload) -> None:
        for product in payload.bufferize().match_contractions():
            chosen = recipe or rank_recipes(payload.target, product.problem, wishes)[0]
            _follow(chosen, product, tf32)
        payload.offload()

    return script


def _follow(recipe: Recipe, product: Contraction, tf32: bool) -> None:
    product.tile_result(recipe.m, recipe.n).fuse_elementwise().tile_reduction(recipe.k)
    product.map_to_blocks(recipe.warps, band=recipe.band).keep_in_registers().promote_to_shared()
    if recipe.unit == "wgmma":
        product.copy_with_tma().specialize_warps(budget_registers=recipe.warps > 4)
    elif product.target.supports("sm_80"):
        product.copy_with_cp_async()
    product.pipeline_ring(recipe.stages)
    if recipe.unit == "wgmma":
        product.use_wgmma(tf32=tf32)
    elif recipe.unit == "mma_sync":
        product.use_mma_sync(tf32=tf32)
