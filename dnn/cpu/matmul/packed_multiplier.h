#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/method.h"
#include "dnn/cpu/matmul/tile.h"

namespace opsel::dnn::cpu {

// How the tile kernels of one pair of types read b from each place that it can be in.
struct Forms {
  static Forms of(DType a, DType b, Isa isa);

  TileForm constant;
  TileForm repacked;
  std::optional<TileForm> in_place;
};

// None of it changes the bits.
struct Blocking {
  std::int64_t rows;    // Of a, kept in the cache while the panels of b pass.
  std::int64_t depth;   // Of a panel, kept in the cache while the rows pass.
  std::int64_t repack;  // From this many rows, copying a panel of b beats reading it in place.
};

// The loops around the tile kernels.
class PackedMultiplier final : public Multiplier {
 public:
  PackedMultiplier(const Work& work, const Blocking& blocking, const Machine& machine);

  void multiply(const Block& block, std::byte* scratch) const override;
  const PackedWeights* packed_weights() const override { return weights_ ? &*weights_ : nullptr; }

 private:
  struct Pass;

  void load_a(const Block& block, const Pass& pass, std::int64_t k, std::int64_t depth,
              Tile& tile) const;
  const TileKernels& load_b(const Block& block, const Pass& pass, std::int64_t column,
                            std::int64_t columns, std::int64_t k, Tile& tile) const;
  void repack(const Block& block, std::byte* from, std::int64_t columns, std::byte* to,
              Tile& tile) const;
  void multiply_panel(const Block& block, const Pass& pass, std::int64_t column, std::int64_t k,
                      Tile tile) const;
  void multiply_rows(const Block& block, Pass pass) const;

  Strided a_;
  Strided b_;
  Epilogue epilogue_;
  const TileKernels* tiles_;               // For constant or repacked panels.
  const TileKernels* in_place_ = nullptr;  // Null if b cannot be read in place.
  std::optional<PackedWeights> weights_;
  std::optional<PanelPacker> packer_;
  CopyKernel copy_a_ = nullptr;  // Null if a is read in place.
  Blocking blocking_;
  std::int64_t copied_depth_;  // The most of a's depth that is copied at once.
  std::int64_t wide_columns_;  // The most columns whose sums are kept at once.
  bool sweeps_ = false;        // In place, b is read a few whole rows at a time.
  std::int64_t b_offset_;      // In the scratch.
  std::int64_t sums_offset_;
};

}  // namespace opsel::dnn::cpu
