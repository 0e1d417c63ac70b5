// Products whose depth is summed in parts, which are then totalled.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/method.h"

namespace opsel::dnn::cpu {

// The sums of a rectangle over at most kStretch of the depth, and their totals.
class PartialSums {
 public:
  // For rectangles of up to this size.
  PartialSums(const Method& method, const Work& work, std::int64_t rows, std::int64_t columns,
              const Config& config, const Machine& machine);

  const Multiplier& multiplier() const { return *multiplier_; }
  // Of one rectangle's sums or totals.
  std::int64_t bytes() const { return bytes_; }

  void sum(Block part, std::byte* sums, std::byte* scratch) const;
  // The first part's sums start the totals, and may be in their place.
  void add(const Block& part, const std::byte* sums, std::byte* totals) const;
  void finish(const Block& block, std::byte* totals) const;

 private:
  DType sum_;
  Epilogue epilogue_;
  std::int64_t stride_;
  std::int64_t bytes_;
  std::unique_ptr<const Multiplier> multiplier_;
};

// The method's multiplier, made to start its sums afresh at each multiple of kStretch.
std::unique_ptr<const Multiplier> make_multiplier(const Method& method, const Work& work,
                                                  const Config& config, const Machine& machine);

}  // namespace opsel::dnn::cpu
