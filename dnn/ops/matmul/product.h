// One matrix product with its epilogue: what matmul and its segment and grouped forms are made of.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dnn/core/operator.h"
#include "dnn/ops/matmul/activation.h"

namespace opsel::dnn {

// The attributes of every operator in the family.
enum ProductAttribute : std::uint8_t { kAlpha, kBeta, kActivation };
std::vector<AttributeSpec> product_attributes();

// out = activation(alpha * a_scale * b_scale * (a @ b) + beta * bias)
struct Product {
  enum Part : std::uint8_t { kA, kB, kBias, kAScale, kBScale, kOut, kParts };

  // Strides count elements, and are 0 where a part is broadcast.
  struct Matrix {
    int operand = -1;  // Its index in the problem, or -1 if it is absent or never read.
    DType dtype = DType::kF32;
    std::int64_t row_stride = 0;
    std::int64_t column_stride = 0;

    bool is_read() const { return operand >= 0; }
  };
  // Each part's first element, in elements from its operand's pointer.
  using Offsets = std::array<std::int64_t, kParts>;

  // Before `set`.
  void read_attributes(const Description& problem) {
    alpha = problem.real(kAlpha);
    beta = problem.real(kBeta);
    activation = static_cast<Activation>(problem.integer(kActivation));
    math = problem.math;
  }
  // Takes a part from the last two dimensions of `layout`, and the sizes from a and out.
  // With alpha = 0 the depth is 0, so that no algorithm needs a rule of its own.
  void set(Part part, int operand, const Layout& layout);
  // Leaves a product that reads nothing and writes zeros.
  void make_zero() {
    depth = 0;
    parts[kBias].operand = -1;
  }
  const Matrix& operator[](Part part) const { return parts[part]; }
  bool is_scaled() const { return parts[kAScale].is_read() || parts[kBScale].is_read(); }

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  std::int64_t stored_depth = 0;  // The rows of b, even where none is read.
  double alpha = 1;
  double beta = 1;
  Activation activation = Activation::kNone;
  MathMode math = MathMode::kStrict;
  std::array<Matrix, kParts> parts;
};

// A sum in f32 drifts, and in the end stalls. So it starts afresh at each multiple of this depth.
inline constexpr std::int64_t kStretch = 16384;

constexpr bool is_int8_product(DType a, DType b) {
  return (a == DType::kI8 || a == DType::kU8) && b == DType::kI8;
}

// The family's rules on types. The first gives the default output type.
DType product_type(const Description& problem, DType a, DType b, bool is_scaled = false);
void check_attributes(const Description& problem, DType out);
void check_bias_type(DType bias, DType out);
// Whether the output may be `wanted` instead.
bool allows_product_type(DType a, DType wanted, bool is_scaled);

// A matrix that kernels cannot walk with vectors. They want an output's rows contiguous.
bool has_awkward_strides(const Layout& layout, bool is_output);

// Reference units are runs of this many columns.
inline constexpr std::int64_t kReferenceColumns = 8;
constexpr std::int64_t reference_runs(std::int64_t columns) {
  return ceil_div(columns, kReferenceColumns);
}
void reference_product(const Product& product, Data data, const Product::Offsets& offsets,
                       std::int64_t row, std::int64_t run, ReferenceSink& sink);

}  // namespace opsel::dnn
