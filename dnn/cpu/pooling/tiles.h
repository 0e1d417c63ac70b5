#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "dnn/core/dims.h"

namespace opsel::dnn::cpu::pooling {

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

// A box of five dimensions, cut into tiles that are numbered in row-major order.
class Tiles {
 public:
  static constexpr int kRank = 5;
  using Sizes = std::array<std::int64_t, kRank>;
  using Tile = std::array<Range, kRank>;

  Tiles() = default;
  Tiles(const Sizes& extent, const Sizes& block) : extent_(extent), block_(block) {}

  // The size of even blocks of at most `budget`. Unless there is one, it is a multiple of `grain`.
  static std::int64_t fit(std::int64_t extent, std::int64_t budget, std::int64_t grain = 1) {
    const std::int64_t most = std::max(grain, budget / grain * grain);
    if (extent <= std::max(most, budget)) return extent;
    return round_up(ceil_div(extent, ceil_div(extent, most)), grain);
  }

  // Tiles of about `budget` elements that are whole in as many inner dimensions as can be.
  static Tiles of_at_most(std::int64_t budget, const Sizes& extent, const Sizes& grain) {
    Sizes block{};
    for (int dim = kRank - 1; dim >= 0; --dim) {
      block[dim] = fit(extent[dim], budget, budget > 0 ? grain[dim] : 1);
      budget /= extent[dim];
    }
    return {extent, block};
  }

  const Sizes& block() const { return block_; }

  std::int64_t count() const {
    std::int64_t count = 1;
    for (int dim = 0; dim < kRank; ++dim) count *= ceil_div(extent_[dim], block_[dim]);
    return count;
  }

  template <class Visit>
  void for_each(Range numbers, Visit visit) const {
    Tile tile;
    for (std::int64_t dim = kRank - 1, rest = numbers.begin; dim >= 0; --dim) {
      const std::int64_t along = rest == 0 ? 1 : ceil_div(extent_[dim], block_[dim]);
      tile[dim] = starting_at(dim, along == 1 ? 0 : rest % along * block_[dim]);
      if (along > 1) rest /= along;
    }
    for (std::int64_t left = numbers.size(); left > 0; --left) {
      visit(tile);
      for (int dim = kRank - 1; dim >= 0; --dim) {
        const bool wraps = tile[dim].end == extent_[dim];
        tile[dim] = starting_at(dim, wraps ? 0 : tile[dim].end);
        if (!wraps) break;
      }
    }
  }

 private:
  Range starting_at(std::int64_t dim, std::int64_t begin) const {
    return {begin, std::min(begin + block_[dim], extent_[dim])};
  }

  Sizes extent_{};
  Sizes block_{};
};

}  // namespace opsel::dnn::cpu::pooling
