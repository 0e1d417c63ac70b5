#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/cpu/fold/kernels.h"
#include "dnn/cpu/fold/panels.h"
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

  // `lines` says where the lines start, and `line` where the elements of each lie from there.
  Folder(Isa isa, const FoldKernels& kernels, Direction direction, const Layout& lines,
         const Layout& line, Runs runs = Runs::kInPlace);

  const FoldKernels& kernels() const { return kernels_; }
  // Whether panels must hold all their neighbours, or else the bits would change.
  bool needs_whole_rows() const { return stacked_ > 1; }

  // Sets the states of lines `first` to `first + count` to those of their elements `begin` to
  // `end`.
  void fold(const void* x, std::int64_t first, std::int64_t count, std::int64_t begin,
            std::int64_t end, States states) const;

 private:
  template <class Visit>
  void for_each_run(std::byte* x, std::int64_t begin, std::int64_t end, Visit visit) const;
  void fold_stacked(std::byte* x, std::int64_t begin, std::int64_t end, States states) const;
  void fold_staged(std::byte* x, std::int64_t count, std::int64_t begin, std::int64_t end,
                   States states) const;

  FoldKernels kernels_;
  Direction direction_;
  Layout lines_;
  Layout line_;
  // A line that runs down through memory is read from its other end.
  bool is_flipped_;
  bool is_staged_;
  // How many short rows of neighbours are taken as one long row, to fill the vectors.
  std::int64_t stacked_ = 1;
  Tiling tiling_;
  Transfer gather_;
};

}  // namespace opsel::dnn::cpu
