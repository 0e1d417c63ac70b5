#include "test/cuda/emulator/plain_gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <map>
#include <numeric>
#include <vector>

#include "dnn/core/scalar.h"
#include "dnn/ops/matmul/activation.h"
#include "test/cuda/emulator/machine.h"

namespace opsel::test::emulator {
namespace {

using dnn::DType;

DType dtype_of(cudaDataType type) {
  static const std::map<cudaDataType, DType> table = {
      {CUDA_R_32F, DType::kF32}, {CUDA_R_16BF, DType::kBF16}, {CUDA_R_16F, DType::kF16},
      {CUDA_R_64F, DType::kF64}, {CUDA_R_8I, DType::kI8},     {CUDA_R_32I, DType::kI32},
      {CUDA_C_32F, DType::kC64}, {CUDA_C_64F, DType::kC128}};
  return table.at(type);
}

bool are_supported(DType factors, DType out, cublasComputeType_t compute) {
  if (factors == DType::kI8) return out == DType::kI32 && compute == CUBLAS_COMPUTE_32I;
  if (is_half(factors))
    return (out == factors || out == DType::kF32) && compute == CUBLAS_COMPUTE_32F;
  if (factors == DType::kF64 || factors == DType::kC128) {
    return out == factors && compute == CUBLAS_COMPUTE_64F;
  }
  return !is_integer(factors) && out == factors &&
         (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
}

double as_tf32(double value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & ~0x1fffU);
}
std::complex<double> as_tf32(std::complex<double> value) {
  return {as_tf32(value.real()), as_tf32(value.imag())};
}

template <class Number>
Number read(DType dtype, const void* data, std::int64_t offset) {
  const dnn::Scalar value = dnn::load(dtype, data, offset);
  if constexpr (std::is_same_v<Number, double>) {
    return dnn::to_real(value);
  } else {
    return dnn::to_complex(value);
  }
}

// As `count` contiguous vectors of the depth.
template <class Number>
std::vector<Number> vectors(const PlainGemm& gemm, const PlainGemm::Matrix& matrix,
                            std::int64_t count, bool are_columns) {
  std::vector<Number> values(count * gemm.k);
  const DType dtype = dtype_of(matrix.type);
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t j = 0; j < gemm.k; ++j) {
      const auto value = read<Number>(
          dtype, matrix.data, are_columns ? j + i * matrix.leading : i + j * matrix.leading);
      values[i * gemm.k + j] =
          gemm.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? as_tf32(value) : value;
    }
  }
  return values;
}

template <class Number>
void multiply(const PlainGemm& gemm) {
  const auto rows = vectors<Number>(gemm, gemm.a, gemm.m, gemm.a.operation == CUBLAS_OP_T);
  const auto columns = vectors<Number>(gemm, gemm.b, gemm.n, gemm.b.operation == CUBLAS_OP_N);
  const DType out = dtype_of(gemm.c.type);
  for (std::int64_t j = 0; j < gemm.n; ++j) {
    for (std::int64_t i = 0; i < gemm.m; ++i) {
      const Number* row = &rows[i * gemm.k];
      const Number* column = &columns[j * gemm.k];
      const std::int64_t half = gemm.k / 2;
      Number sum = std::transform_reduce(row, row + half, column, Number());
      if (gemm.rounds_parts) {
        std::complex<double> narrow;
        dnn::store(out, &narrow, 0, sum);
        sum = read<Number>(out, &narrow, 0);
      }
      sum = gemm.alpha * std::transform_reduce(row + half, row + gemm.k, column + half, sum);
      const std::int64_t offset = i + j * gemm.c.leading;
      if (gemm.beta != 0) sum += gemm.beta * read<Number>(out, gemm.c.data, offset);
      if (gemm.bias != nullptr) sum += read<Number>(out, gemm.bias, i);
      if (gemm.function == PlainGemm::Function::kRelu) sum = std::fmax(std::real(sum), 0);
      if (gemm.function == PlainGemm::Function::kGelu) {
        sum = dnn::activate(dnn::Activation::kGeluTanh, std::real(sum));
      }
      dnn::store(out, const_cast<void*>(gemm.c.data), offset, sum);
    }
  }
}

}  // namespace

PlainGemm::Matrix PlainGemm::Matrix::after(std::int64_t elements) const {
  Matrix moved = *this;
  moved.data = static_cast<const std::byte*>(data) + elements * size_of(dtype_of(type));
  return moved;
}

void PlainGemm::set_scalars(const void* alphas, const void* betas, std::int64_t index) {
  const DType out = dtype_of(c.type);
  const DType dtype = is_half(out) ? DType::kF32 : out;
  alpha = dnn::load_real(dtype, alphas, index);
  beta = dnn::load_real(dtype, betas, index);
}

cublasStatus_t PlainGemm::validate() const {
  if (std::min({m, n, k}) <= 0 || c.leading < m ||
      a.leading < (a.operation == CUBLAS_OP_N ? m : k) ||
      b.leading < (b.operation == CUBLAS_OP_N ? k : n)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return a.type == b.type && are_supported(dtype_of(a.type), dtype_of(c.type), compute)
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_NOT_SUPPORTED;
}

void PlainGemm::run() const {
  for (const Matrix& matrix : {a, b, c, Matrix{bias, c.type, 0}}) {
    const std::int64_t bytes = std::max(alignment, size_of(dtype_of(matrix.type)));
    require(reinterpret_cast<std::uintptr_t>(matrix.data) % bytes == 0, "a matrix is misaligned");
  }
  is_complex(dtype_of(a.type)) ? multiply<std::complex<double>>(*this) : multiply<double>(*this);
}

}  // namespace opsel::test::emulator
