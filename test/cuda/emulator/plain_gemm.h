// A column-major GEMM as cuBLAS's manual defines it, with the liberties that the manual allows.
#pragma once

#include <cublas_v2.h>

#include <cstdint>

namespace opsel::test::emulator {

struct PlainGemm {
  struct Matrix {
    // This many elements further on.
    Matrix after(std::int64_t elements) const;

    const void* data;
    cudaDataType type;
    std::int64_t leading;
    cublasOperation_t operation = CUBLAS_OP_N;
  };
  enum class Function : std::uint8_t { kNone, kRelu, kGelu };

  // Reads them from host memory, in the type that goes with the others.
  void set_scalars(const void* alphas, const void* betas, std::int64_t index = 0);
  cublasStatus_t validate() const;
  void run() const;

  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;
  cublasComputeType_t compute;
  bool rounds_parts = false;   // Half of each sum is rounded to the output's type.
  std::int64_t alignment = 1;  // That it needs, besides its types' own.
  const void* bias = nullptr;
  Function function = Function::kNone;
  double alpha = 1;
  double beta = 0;
};

}  // namespace opsel::test::emulator
