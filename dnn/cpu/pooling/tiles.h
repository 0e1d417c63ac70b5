#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

#include "dnn/core/dims.h"

namespace opsel::dnn::cpu::pooling {

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

// A box of five dimensions, cut into tiles that are numbered in row-major order. Small tiles share
// evenly among threads, but each costs its setting up, so a thread joins its own up to `largest`.
class Tiles {
 public:
  static constexpr int kRank = 5;
  using Sizes = std::array<std::int64_t, kRank>;
  using Tile = std::array<Range, kRank>;

  Tiles() = default;
  Tiles(const Sizes& extent, const Sizes& block, const Sizes& largest = {})
      : extent_(extent), block_(block) {
    for (int dim = 0; dim < kRank; ++dim) {
      along_[dim] = ceil_div(extent[dim], block[dim]);
      joined_[dim] = std::max<std::int64_t>(ceil_div(largest[dim], block[dim]), 1);
    }
  }

  // The size of even blocks of at most `budget`. Unless there is one, it is a multiple of `grain`.
  static std::int64_t fit(std::int64_t extent, std::int64_t budget, std::int64_t grain = 1) {
    const std::int64_t most = std::max(grain, budget / grain * grain);
    if (extent <= std::max(most, budget)) return extent;
    return round_up(ceil_div(extent, ceil_div(extent, most)), grain);
  }

  // A block of about `budget` elements that is whole in as many inner dimensions as can be.
  static Sizes block_of(std::int64_t budget, const Sizes& extent, const Sizes& grain) {
    Sizes block{};
    for (int dim = kRank - 1; dim >= 0; --dim) {
      block[dim] = fit(extent[dim], budget, budget > 0 ? grain[dim] : 1);
      budget /= extent[dim];
    }
    return block;
  }

  const Sizes& block() const { return block_; }

  std::int64_t count() const {
    return std::accumulate(along_.begin(), along_.end(), std::int64_t{1}, std::multiplies());
  }

  template <class Visit>
  void for_each(Range numbers, Visit visit) const {
    Sizes place{};
    for (std::int64_t dim = kRank - 1, rest = numbers.begin; rest > 0; rest /= along_[dim--]) {
      place[dim] = rest % along_[dim];
    }
    for (std::int64_t left = numbers.size(); left > 0;) {
      Tile tile;
      std::int64_t taken = 1;
      bool is_whole = true;  // In the dimensions so far, so that the next may join tiles.
      bool carries = true;
      for (int dim = kRank - 1; dim >= 0; --dim) {
        std::int64_t count = is_whole ? std::min(joined_[dim], along_[dim] - place[dim]) : 1;
        if (count * taken > left) count = left / taken;
        const std::int64_t end = place[dim] + count;
        tile[dim] = {place[dim] * block_[dim], std::min(end * block_[dim], extent_[dim])};
        taken *= count;
        is_whole = is_whole && count == along_[dim];
        if (!carries) continue;
        carries = end == along_[dim];
        place[dim] = carries ? 0 : end;
      }
      visit(tile);
      left -= taken;
    }
  }

 private:
  Sizes extent_{};
  Sizes block_{};
  Sizes along_{};   // How many tiles each dimension has.
  Sizes joined_{};  // How many of them may be taken as one.
};

}  // namespace opsel::dnn::cpu::pooling
