#include "dnn/cpu/scan/heuristics.h"

#include <algorithm>
#include <cmath>

#include "dnn/cpu/fold/threads.h"
#include "dnn/cpu/scan/scan_kernels.h"
#include "dnn/cpu/scan/scanner.h"

namespace opsel::dnn::cpu {
namespace {

bool is_read_along(const Scan& scan) {
  return natural_direction(scan.lines[kFoldX], scan.steps[kFoldX]) == Direction::kAlong;
}

bool is_wide(const Scan& scan) {
  return size_of(scan.dtype(kFoldOut)) > 4 || is_integer(scan.dtype(kFoldOut));
}

// Up to this length, transposing many lines to give each a lane beats a tree in each.
std::int64_t longest_to_transpose(const Scan& scan, Isa isa) {
  const DType out = scan.dtype(kFoldOut);
  // Complex logarithms have no vector kernel.
  if (scan.fold == Fold::kLogSumExp) return is_complex(out) ? 0 : 128;
  if (!is_extremum(scan.fold) && (out == DType::kF64 || out == DType::kC128)) return 4;
  const std::int64_t bytes =
      size_of(scan.dtype(kFoldX)) + size_of(out) + (is_extremum(scan.fold) ? 8 : 0);
  // In narrow vectors, halves are bound by arithmetic wherever they lie.
  const bool waits_for_memory = isa >= Isa::kAvx512 || bytes > 4;
  if (waits_for_memory && scan.count() * scan.length * bytes > kCachedBytes)
    return bytes > 4 ? 8 : 16;
  if (is_extremum(scan.fold)) return 96;
  if (out == DType::kC64) return 48;
  if (scan.fold == Fold::kProduct) return 40;
  return is_half(out) ? 31 : is_integer(out) ? 12 : 22;
}

// Up to so many long interleaved lines are better woven apart than left to fill a few lanes.
std::int64_t most_to_weave(const Scan& scan) {
  if (is_extremum(scan.fold) || scan.fold == Fold::kLogSumExp) return 4;
  if (is_wide(scan)) return 0;
  return scan.fold == Fold::kProduct ? 2 : 4;
}

}  // namespace

Direction best_direction(const Scan& scan, Isa isa) {
  if (natural_direction(scan) == Direction::kAlong) {
    // If x lies across, something must be transposed either way.
    const bool are_short =
        scan.length <= (is_read_along(scan) ? longest_to_transpose(scan, isa) : 256);
    return are_short && scan.count() >= 16 ? Direction::kAcross : Direction::kAlong;
  }
  const bool are_few =
      scan.length >= 512 && inner_size(scan.lines[kFoldOut]) <= most_to_weave(scan);
  return are_few ? Direction::kAlong : Direction::kAcross;
}

std::int64_t inseparable_lines(const Scan& scan, Isa isa) {
  const bool are_apart = natural_direction(scan) == Direction::kAlong && is_read_along(scan) &&
                         best_direction(scan, isa) == Direction::kAlong;
  return are_apart ? 1 : inner_size(scan.lines[kFoldOut]);
}

std::int64_t shares_of_lines(const Problem& problem, const FoldKernels& kernels, Isa isa) {
  // Threads with less work on each row prefetch each other's output, and fight over it.
  constexpr double kPieceNanoseconds = 150;
  const Scan scan(problem);
  const std::int64_t together = inseparable_lines(scan, isa);
  const double each = estimated_nanoseconds(problem, kernels) / problem.op->operations(problem);
  std::int64_t least_piece = 32;
  if (natural_direction(scan) == Direction::kAcross) {
    const bool writes_little = is_half(scan.dtype(kFoldOut)) && !is_extremum(scan.fold);
    least_piece = std::clamp<std::int64_t>(std::llround(kPieceNanoseconds / each), 32,
                                           writes_little ? 160 : 512);
  }
  return scan.count() / together * std::max<std::int64_t>(together / least_piece, 1);
}

bool has_enough_lines(const Problem& problem, const Machine& machine) {
  const Scan scan(problem);
  const FoldKernels kernels = kernels_for(scan, machine.isa).scan;
  const int threads = machine.threads_for(estimated_nanoseconds(problem, kernels) / 4);
  if (threads == 1 || scan.count() > kMostLinesToCut || scan.length < 64 * threads) return true;
  const std::int64_t shares = shares_of_lines(problem, kernels, machine.isa);
  // Rows that may be parted at all may be parted anywhere.
  if (shares > scan.count() / inseparable_lines(scan, machine.isa)) return shares >= threads;
  constexpr double kTolerableImbalance = 1.08;
  return static_cast<double>(round_up(shares, threads)) <=
         kTolerableImbalance * static_cast<double>(shares);
}

}  // namespace opsel::dnn::cpu
