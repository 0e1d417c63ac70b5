#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/forms.h"
#include "dnn/cpu/matmul/method.h"
#include "dnn/cpu/matmul/tile.h"

namespace opsel::dnn::cpu {

// None of it changes the bits.
struct Blocking {
  std::int64_t rows;       // Of a, kept in the cache while the panels of b pass.
  std::int64_t depth;      // Of a panel, kept in the cache while the rows pass.
  std::int64_t repack;     // From this many rows, copying a panel of b beats reading it in place.
  bool is_frugal = false;  // The scratch is so small that it goes on the stack.
};

// The loops around the tile kernels.
class PackedMultiplier final : public Multiplier {
 public:
  PackedMultiplier(const Work& work, const Blocking& blocking, const Machine& machine);

  void multiply(const Block& block, std::byte* scratch) const override;

 private:
  struct Pass;
  struct Panels;
  static constexpr std::int64_t kLine = 64;

  // The even share of `total` that is at most `most`, in whole steps.
  static std::int64_t even_share(std::int64_t total, std::int64_t most, std::int64_t step) {
    return total <= most ? total
                         : std::min(most, round_up(ceil_div(total, ceil_div(total, most)), step));
  }

  bool is_in_place(const Block& block) const {
    return in_place_ != nullptr && block.rows < blocking_.repack;
  }
  void lay_out_scratch(const Work& work);
  void load_a(Pass& pass, std::int64_t k, std::int64_t depth) const;
  void repack(const Block& block, const std::byte* from, std::int64_t columns, std::byte* to,
              Tile& tile) const;
  const TileKernels& load_b(Pass& pass, const Panels& panels) const;
  void aim_at_next_block(Pass& pass) const;
  void aim_at_next_panel(Pass& pass, const Panels& panels, std::int64_t tiles) const;
  void aim_at_next_rows(Tile& tile, std::int64_t share, std::int64_t columns,
                        std::int64_t group) const;
  bool route_sums(Pass& pass, const TileKernels& tiles, const Panels& panels) const;
  void multiply_panels(Pass& pass, const Panels& panels) const;
  bool can_repeat_columns(const Block& block, std::int64_t depth_at_once) const;
  void multiply_rows(const Block& block, std::int64_t row, std::int64_t rows,
                     std::byte* scratch) const;

  Strided a_;
  Strided b_;
  Epilogue epilogue_;
  const TileKernels* tiles_;               // For constant or repacked panels.
  const TileKernels* in_place_ = nullptr;  // Null if b cannot be read in place.
  std::optional<PanelPacker> packer_;
  // With neither of these, a is read in place. Its contiguous columns can make a panel as b's rows
  // do.
  std::optional<PanelPacker> a_packer_;
  CopyKernel copy_a_ = nullptr;
  Blocking blocking_;
  std::int64_t copied_depth_;  // The most of a's depth that is copied at once.
  std::int64_t wide_columns_;  // The most columns whose sums are kept at once.
  // A block this shallow is written a few rows at a time, in runs of this many columns.
  std::int64_t shallow_depth_ = 0;
  std::int64_t shallow_columns_ = 0;
  bool sweeps_ = false;    // In place, b is read a few whole rows at a time.
  bool streams_ = false;   // Those rows lie end to end, and the next few are prefetched in order.
  std::int64_t b_offset_;  // In the scratch.
  std::int64_t sums_offset_;
  std::int64_t added_offset_;
  std::int64_t stack_bytes_ = 0;
  bool prefetches_columns_;
  bool is_beyond_cache_;
  std::int64_t prefetched_block_bytes_;  // The largest block that prefetches the next.
};

}  // namespace opsel::dnn::cpu
