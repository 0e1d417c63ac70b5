#include "dnn/cuda/matmul/gemm.h"

#include <utility>

namespace opsel::dnn::cuda {
namespace {

struct Strided {
  Strided(const MatrixView& matrix, std::int64_t row_count, std::int64_t column_count)
      : rows(row_count),
        columns(column_count),
        down(matrix.row_stride),
        across(matrix.column_stride) {}

  Strided transposed() const {
    Strided other = *this;
    std::swap(other.rows, other.columns);
    std::swap(other.down, other.across);
    return other;
  }
  // As a column-major matrix. A stride that no index multiplies does not matter.
  std::optional<std::int64_t> leading() const {
    if (rows > 1 && down != 1) return std::nullopt;
    if (columns == 1) return rows;
    return across >= rows ? std::optional(across) : std::nullopt;
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t down;
  std::int64_t across;
};

std::optional<Gemm::Factor> factor_of(Product::Part part, const Strided& matrix) {
  if (const auto leading = matrix.leading()) return {{part, CUBLAS_OP_N, *leading}};
  if (const auto leading = matrix.transposed().leading()) return {{part, CUBLAS_OP_T, *leading}};
  return std::nullopt;
}

std::optional<Gemm> gemm_of(std::optional<Gemm::Factor> first, std::optional<Gemm::Factor> second,
                            const Strided& out, std::int64_t depth) {
  const std::optional<std::int64_t> leading = out.leading();
  if (!first || !second || !leading) return std::nullopt;
  return Gemm{*first, *second, *leading, out.rows, out.columns, depth};
}

cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return CUDA_R_32F;
    case DType::kBF16:
      return CUDA_R_16BF;
    case DType::kF16:
      return CUDA_R_16F;
    case DType::kF64:
      return CUDA_R_64F;
    case DType::kI8:
      return CUDA_R_8I;
    case DType::kI32:
      return CUDA_R_32I;
    case DType::kC64:
      return CUDA_C_32F;
    case DType::kC128:
      return CUDA_C_64F;
    default:
      fail(OPSEL_INTERNAL_ERROR, "cuBLAS has no type for ", dtype);
  }
}

DType scale_type(DType factors) {
  if (is_half(factors)) return DType::kF32;
  return is_integer(factors) ? DType::kI32 : factors;
}

cublasComputeType_t compute_type(DType factors, MathMode math) {
  if (is_integer(factors)) return CUBLAS_COMPUTE_32I;
  if (factors == DType::kF64 || factors == DType::kC128) return CUBLAS_COMPUTE_64F;
  const bool may_round_factors = math != MathMode::kStrict && !is_half(factors);
  return may_round_factors ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

}  // namespace

std::optional<Gemm> Gemm::of(const ProductView& product) {
  const Strided a(product[kA], product.rows, product.depth);
  const Strided b(product[kB], product.depth, product.columns);
  const Strided out(product[kOut], product.rows, product.columns);
  if (out.transposed().leading()) {
    return gemm_of(factor_of(kB, b.transposed()), factor_of(kA, a.transposed()), out.transposed(),
                   product.depth);
  }
  return gemm_of(factor_of(kA, a), factor_of(kB, b), out, product.depth);
}

GemmTypes::GemmTypes(DType factors, DType result, MathMode math)
    : input(data_type(factors)),
      output(data_type(result)),
      scale(data_type(scale_type(factors))),
      compute(compute_type(factors, math)) {}

std::vector<std::byte> gemm_scalars(DType factors, double value, std::size_t count) {
  const DType dtype = scale_type(factors);
  std::vector<std::byte> scalars(count * size_of(dtype));
  for (std::size_t i = 0; i < count; ++i) store(dtype, scalars.data(), i, value);
  return scalars;
}

}  // namespace opsel::dnn::cuda
