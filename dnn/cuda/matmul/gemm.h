// From opsel's strides and types to cuBLAS's arguments. Nothing here touches a GPU.
#pragma once

#include <cublas_v2.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "dnn/cuda/matmul/products.h"

namespace opsel::dnn::cuda {

// A product in BLAS's column-major terms: out (m by n) = op(first) * op(second).
// A row-major output is computed as its transpose, with b first.
struct Gemm {
  struct Factor {
    Product::Part part;
    cublasOperation_t operation;
    std::int64_t leading;
  };

  // Nothing if a matrix has no contiguous dimension, or strides that BLAS does not allow.
  static std::optional<Gemm> of(const ProductView& product);

  Factor first;
  Factor second;
  std::int64_t out_leading;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

struct GemmTypes {
  GemmTypes(DType factors, DType result, MathMode math);

  cudaDataType input;
  cudaDataType output;
  cudaDataType scale;
  cublasComputeType_t compute;
};

// `count` copies of alpha or beta, in the type that cuBLAS wants for these factors.
std::vector<std::byte> gemm_scalars(DType factors, double value, std::size_t count = 1);

}  // namespace opsel::dnn::cuda
