#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/cpu/fold/kernels.h"
#include "dnn/cpu/fold/tiling.h"
#include "dnn/cpu/fold/transfer.h"

namespace opsel::dnn::cpu {

// Feeds stretches of a panel's lines to kernels that write no running results, whatever the lines'
// type and strides.
class Folder {
 public:
  // How a line of several dimensions reaches the kernels.
  enum class Runs : std::uint8_t {
    kInPlace,   // One contiguous run at a time.
    kGathered,  // As if it were contiguous, so that its strides cannot change the bits.
  };

  // `lines` says where the lines start in x and out, and `line` where the elements of each lie.
  Folder(Isa isa, const FoldKernels& kernels, Direction direction, Panels::Lines lines,
         const Layout& line, Company company, Runs runs = Runs::kInPlace);

  const FoldKernels& kernels() const { return kernels_; }
  const Panels& panels() const { return tiling_.panels(); }

  // Sets the states of the panel's lines to those of their elements `begin` to `end`.
  void fold(const void* x, const Panel& panel, std::int64_t begin, std::int64_t end,
            States states) const;

 private:
  Tiling::Needs needs(Panels::Lines lines, Company company) const;
  template <class Visit>
  void for_each_run(std::byte* x, std::int64_t begin, std::int64_t end, Visit visit) const;
  std::int64_t add_elements(Box& box, std::int64_t begin, std::int64_t end,
                            std::int64_t buffer_stride) const;
  void fold_staged(std::byte* x, const Panel& panel, std::int64_t begin, std::int64_t end,
                   States states) const;
  void fold_stacked(std::byte* x, std::int64_t width, std::int64_t begin, std::int64_t end,
                    States states) const;
  void fold_dense(std::byte* x, std::int64_t width, std::int64_t rows, States states) const;

  FoldKernels kernels_;
  Direction direction_;
  // A line that runs down through memory is read from its other end.
  bool is_flipped_;
  Layout line_;
  bool is_staged_;
  // How many short rows of neighbours are taken as one long row, to fill the vectors.
  std::int64_t stacked_;
  Tiling tiling_;
  Transfer gather_;
};

}  // namespace opsel::dnn::cpu
