// Pooling in two stages: down the columns into a buffer of carriers that stays in the cache, then
// along its lines. A window of k by k then takes 2k steps or fewer.
#pragma once

#include <array>
#include <cstdint>

#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {

inline bool slides_down(const Window& window) {
  return slides(window.height) && window.depth.kernel == 1;
}

class StagedPass : public Pass {
 public:
  static Kernels kernels_of(const Pooling& pooling, Isa isa);
  // For tiles that are `columns` results wide.
  static Availability accepts(const Pooling& pooling, Isa isa, std::int64_t columns);

  // Of the first stage, for one vector of carriers.
  static Work work_down(const Pooling& pooling, Isa isa, bool is_partial);

 protected:
  // One thread's state.
  struct Stages {
    Sweep first;
    Sweep second;
    std::byte* scratch;
  };

  StagedPass(const Pooling& pooling, Isa isa);

  // How many rows a tile may have, at most `wanted`, before its carriers run out of positions.
  std::int64_t most_rows(std::int64_t wanted, std::int64_t columns) const;
  // For tiles of up to this size. The buffer's first line starts after `margin` carriers.
  void reserve_stages(std::int64_t rows, std::int64_t columns, std::int64_t carriers,
                      std::int64_t margin);

  Stages start(const Pointers& data, std::byte* scratch) const;
  void clear_buffer(const Stages& stages) const;
  // Runs the first stage of a tile, and gives the second its divisors and the origin of its
  // indices. The first sweep's lanes must be set. `plane` is an offset in the input, `others` is
  // the loop that is neither rows nor lanes, and the rows go `pitch` apart in the buffer.
  void pool_columns(Stages& stages, std::int64_t plane, std::int64_t layer, Range rows,
                    Range columns, const Loop& others, std::int64_t pitch) const;

  // What counts against a tile. Writing indices pushes the buffer out of the cache.
  std::int64_t bytes_per_carrier() const {
    return kernels_.carrier_bytes + (pooling_.has_indices() ? size_of(DType::kI64) / 2 : 0);
  }
  // Either stage may list its taps here.
  Tap* room_for_taps(const Stages& stages) const {
    return reinterpret_cast<Tap*>(stages.scratch + taps_);
  }

  Pooling pooling_;
  Kernels kernels_;
  Runs height_;
  Runs width_;

 private:
  bool slides_down_;
  std::int64_t carriers_ = 0;
  std::int64_t margin_ = 0;
  // Offsets in the scratch memory.
  std::int64_t buffer_ = 0;
  std::int64_t taps_ = 0;
  std::int64_t row_divisors_ = 0;
  std::int64_t column_divisors_ = 0;
};

}  // namespace opsel::dnn::cpu::pooling
