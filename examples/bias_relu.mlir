// relu(x @ w + bias) in f16 with f32 sums, at any size. bias_relu.py makes one kernel of it.

#each = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>

func.func @layer(%x: tensor<?x?xf16>, %w: tensor<?x?xf16>, %bias: tensor<?xf32>)
    -> tensor<?x?xf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xf16>
  %n = tensor.dim %w, %c1 : tensor<?x?xf16>

  %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<?x?xf16>, tensor<?x?xf16>)
      outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>

  %out = tensor.empty(%m, %n) : tensor<?x?xf16>
  %y = linalg.generic {indexing_maps = [#each, #column, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<?x?xf32>, tensor<?xf32>) outs(%out : tensor<?x?xf16>) {
  ^body(%sum: f32, %shift: f32, %unused: f16):
    %shifted = arith.addf %sum, %shift : f32
    %positive = arith.maximumf %shifted, %zero : f32
    %half = arith.truncf %positive : f32 to f16
    linalg.yield %half : f16
  } -> tensor<?x?xf16>
  return %y : tensor<?x?xf16>
}
