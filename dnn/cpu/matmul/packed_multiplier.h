#pragma once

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

  void lay_out_scratch(const Work& work);
  void load_a(Pass& pass, std::int64_t k, std::int64_t depth) const;
  void repack(Pass& pass, const std::byte* from, std::int64_t columns) const;
  const TileKernels& load_b(Pass& pass, std::int64_t column, std::int64_t columns,
                            std::int64_t k) const;
  void aim_at_next_block(Pass& pass) const;
  void aim_at_next_panel(Pass& pass, std::int64_t tiles) const;
  bool route_sums(Pass& pass, const TileKernels& tiles, std::int64_t column, std::int64_t columns,
                  std::int64_t k) const;
  void multiply_panels(Pass& pass, std::int64_t column, std::int64_t columns, std::int64_t across,
                       std::int64_t k) const;
  bool is_long(std::int64_t depth) const;
  void total_stretch(const Pass& pass, std::int64_t done, std::int64_t columns) const;
  void multiply_rows(Pass& pass) const;

  Strided a_;
  Strided b_;
  Epilogue epilogue_;
  const TileKernels* tiles_;               // For constant or repacked panels.
  const TileKernels* in_place_ = nullptr;  // Null if b cannot be read in place.
  std::optional<PanelPacker> packer_;
  CopyKernel copy_a_ = nullptr;  // Null if a is read in place.
  Blocking blocking_;
  std::int64_t copied_depth_;  // The most of a's depth that is copied at once.
  std::int64_t wide_columns_;  // The most columns whose sums are kept at once.
  bool sweeps_ = false;        // In place, b is read a few whole rows at a time.
  std::int64_t b_offset_;      // In the scratch.
  std::int64_t sums_offset_;
  std::int64_t totals_offset_;
  std::int64_t added_offset_;
  std::int64_t stack_bytes_ = 0;
  std::int64_t prefetched_block_bytes_;  // The largest block that prefetches the next.
};

}  // namespace opsel::dnn::cpu
