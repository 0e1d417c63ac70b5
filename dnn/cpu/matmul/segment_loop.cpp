// Segment matmul as a loop over matmul sub-operators. A segment's length is known only at run time,
// so it is covered by children of a few fixed heights, the last of which may overlap the one
// before.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "dnn/cpu/matmul/schedule.h"
#include "dnn/ops/matmul/matmul.h"
#include "dnn/ops/matmul/segment.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

constexpr std::array<std::int64_t, 3> kHeights = {96, 12, 1};

Problem piece_of(const Problem& problem, const Product& product, std::int64_t rows) {
  Description piece(matmul_operator());
  piece.attributes = problem.attributes;
  piece.math = problem.math;
  const auto add = [&](Product::Part part, std::int64_t height, std::int64_t width) {
    const Product::Matrix& matrix = product[part];
    piece.operands.push_back(
        {part,
         {matrix.dtype, {height, width}, {matrix.row_stride, matrix.column_stride}},
         problem.operands[matrix.operand].constant});
  };
  add(kA, rows, product.depth);
  add(kB, product.depth, product.columns);
  if (product[kBias].is_read()) add(kBias, 1, product.columns);
  add(kOut, rows, product.columns);
  return Problem(std::move(piece));
}

class SegmentLoopPlan final : public Plan {
 public:
  SegmentLoopPlan(const Problem& problem, Builder& builder)
      : product_(problem), origins_(product_) {
    weights_stride_ = product_.segment_strides[kB] * size_of(product_[kB].dtype);
    for (const std::int64_t height : kHeights) {
      if (height > product_.rows) continue;
      const Problem piece = piece_of(problem, product_, height);
      const Child& child = pieces_.emplace_back(height, builder.plan_child(piece)).child;
      if (!problem.operands[2].constant) continue;
      std::optional<Packing> packing = child.plan->packing(kB);
      if (!packing || (packing_ && packing_->format != packing->format)) {
        fail(OPSEL_UNAVAILABLE, "its children pack their weights in different formats");
      }
      packing_ = std::move(packing);
    }
  }

  void exec(const Call& call) const override {
    Block block{};
    for (std::int64_t segment = 0; segment < product_.segments; ++segment) {
      const std::int64_t start = product_.boundary(call.data, segment);
      const std::int64_t end = product_.boundary(call.data, segment + 1);
      for (std::int64_t row = start; row < end;) {
        const Piece& piece = *std::ranges::find_if(pieces_, [&](const Piece& candidate) {
          return candidate.height <= std::min(end - start, 2 * (end - row));
        });
        row = std::min(row, end - piece.height);
        Product::Offsets offsets = origins_.in_bytes(product_.offsets(segment, row));
        if (packing_) offsets[kB] = segment * packing_->bytes;
        origins_.locate(call, offsets, block);
        const bool has_bias = product_[kBias].is_read();
        const std::array<void*, 4> data = {block.origin[kA], block.origin[kB],
                                           block.origin[has_bias ? kBias : kOut],
                                           block.origin[kOut]};
        piece.child.exec(call, {data.data(), has_bias ? 4U : 3U});
        row += piece.height;
      }
    }
    zero_rows(product_, call, product_.boundary(call.data, product_.segments), product_.rows);
  }

  std::optional<Packing> packing(int /*operand*/) const override {
    const auto pack = [this](const Call& call) {
      for (std::int64_t segment = 0; segment < product_.segments; ++segment) {
        packing_->pack(
            call.with(std::array<void*, 2>{call.operand(0) + segment * weights_stride_,
                                           call.operand(1) + segment * packing_->bytes}));
      }
    };
    return Packing{packing_->format, product_.segments * packing_->bytes, pack};
  }

 private:
  struct Piece {
    std::int64_t height;
    Child child;
  };

  SegmentedProduct product_;
  Origins origins_;
  std::int64_t weights_stride_;     // In bytes.
  std::vector<Piece> pieces_;       // The tallest first.
  std::optional<Packing> packing_;  // Of one segment's weights.
};

class SegmentLoop final : public Algorithm {
 public:
  SegmentLoop() : Algorithm({"matmul_loop", "1", OPSEL_CAPTURE_SAFE}) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const SegmentedProduct product(problem);
    if (product[kOut].column_stride != 1) return "the output's rows are not contiguous";
    if (product.depth == 0) return "there is no sum";
    return product.rows >= 64 * product.segments ? kAvailable
                                                 : "it is for segments of 64 rows or more";
  }
  bool is_preferred(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return false;
  }

  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    return std::make_unique<SegmentLoopPlan>(problem, builder);
  }
};

}  // namespace

const Algorithm& segment_loop() {
  static const SegmentLoop algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
