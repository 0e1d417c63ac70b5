// What scans and reductions share: their types, test inputs and exact results.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <span>

#include "dnn/core/operator.h"
#include "dnn/ops/fold/combine.h"

namespace opsel::dnn {

// The roles of scans and reductions, and so their operands' positions.
enum FoldRole : std::uint8_t { kFoldX, kFoldOut, kFoldIndices };

// The widest type of the output's kind: f64, i64 or c128. The exact result is computed in it.
constexpr DType exact_type(DType out) {
  if (is_complex(out)) return DType::kC128;
  return is_float(out) ? DType::kF64 : DType::kI64;
}

// Calls `visitor.template operator()<C>()` with the combining function over an exact type.
template <template <class, bool> class Extreme, class Visitor>
decltype(auto) visit_combiner(Fold fold, DType exact, Visitor&& visitor) {
  const auto over = [&]<class T>() -> decltype(auto) {
    if (fold == Fold::kProduct) return visitor.template operator()<Prod<T>>();
    if constexpr (std::is_arithmetic_v<T>) {
      if (fold == Fold::kMax) return visitor.template operator()<Extreme<T, true>>();
      if (fold == Fold::kMin) return visitor.template operator()<Extreme<T, false>>();
    }
    if constexpr (!std::is_integral_v<T>) {
      if (fold == Fold::kLogSumExp) return visitor.template operator()<LogSumExp<T, double>>();
    }
    return visitor.template operator()<Sum<T>>();
  };
  if (exact == DType::kC128) return over.template operator()<std::complex<double>>();
  if (exact == DType::kI64) return over.template operator()<std::int64_t>();
  return over.template operator()<double>();
}

// The left-to-right loop that defines every result.
class ExactFold {
 public:
  static std::unique_ptr<ExactFold> make(Fold fold, DType out);
  virtual ~ExactFold() = default;

  virtual void add(const Scalar& x, std::int64_t position) = 0;
  virtual Scalar result() const = 0;
  // How far from the result a right algorithm may be, before its final rounding.
  virtual double slack() const = 0;
  // The position of an extremum.
  virtual std::int64_t index() const = 0;
};

// The base of the scans and the reductions.
class FoldOperator : public Operator {
 public:
  // A fractional operator has no integer results: a mean, or a logarithm.
  FoldOperator(Schema schema, Fold fold, bool is_fractional)
      : Operator(std::move(schema)), fold_(fold), is_fractional_(is_fractional) {}

  Fold fold() const { return fold_; }

  bool allows_output_type(const Description& inputs, const Operand& output) const final;
  double operations(const Problem& problem) const final;
  void fill(const Problem& problem, int operand, void* data, Random& random) const final;

 protected:
  DType default_output_type(DType x) const;
  // The number of elements that the longest result combines.
  virtual std::int64_t length(const Problem& problem) const = 0;

 private:
  Fold fold_;
  bool is_fractional_;
};

// `dim` as a position from the start. A 0-d tensor counts as having one dimension.
int checked_dimension(std::int64_t dim, const Layout& x);

// For layouts of one shape: puts their dimensions in the memory order of the first, and merges
// them.
void sort_and_merge(std::span<Layout* const> layouts);

}  // namespace opsel::dnn
