#include <algorithm>
#include <cstdlib>
#include <memory>

#include "dnn/cpu/matmul/packed_multiplier.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

constexpr std::int64_t kNever = 1 << 30;

// A configuration gives shares of the cache, not sizes, so that it also suits similar problems.
Blocking blocking_for(const Work& work, const Config& config, const Machine& machine) {
  const Product& product = work.product;
  const Forms forms = Forms::of(product[kA].dtype, product[kB].dtype, machine.isa);
  const TileKernels& tiles =
      tile_kernels(machine.isa, work.has_constant_weights ? forms.constant : forms.repacked);
  const std::int64_t panel_row_bytes = tiles.panel * size_of(tiles.b_type);
  const std::int64_t depth = (config["panel_kb"] << 10) / panel_row_bytes;
  if (config["a_kb"] == 0) return {kNarrowTileRows, round_up(depth, 4), kNever, /*is_frugal=*/true};
  const std::int64_t row_bytes =
      std::clamp<std::int64_t>(product.depth, 64, 8192) * size_of(tiles.a_type);
  const std::int64_t rows = std::max((config["a_kb"] << 10) / row_bytes, config["a_kb"] / 4);
  // Short rows of b already lie as a panel would, so a copy saves at most a conversion.
  std::int64_t repack = config["repack"];
  const std::int64_t row_stride = std::abs(product[kB].row_stride);
  if (row_stride <= 2 * tiles.panel && forms.in_place == forms.repacked) repack = kNever;
  // Rows that are whole pages apart share one set of the cache, which narrow tiles feel most.
  if (row_stride * size_of(product[kB].dtype) % 4096 == 0 && panel_row_bytes <= 64) repack /= 4;
  return {round_up(std::max<std::int64_t>(rows, 1), kTileRows),
          round_up(std::max<std::int64_t>(depth, 1), 4), repack};
}

class PackedMethod final : public Method {
 public:
  Algorithm::Info info() const override {
    return {"packed", "2", kReproducible | OPSEL_CAPTURE_SAFE};
  }

  Availability is_available(const Work& work, const Machine& /*machine*/) const override {
    return work.product[kOut].column_stride == 1 ? kAvailable
                                                 : "the output's rows are not contiguous";
  }

  std::vector<Config> configs(const Work& work, const Machine& machine) const override {
    std::vector<Config> configs;
    const auto add = [&](std::int64_t a_kb, std::int64_t panel_kb, std::int64_t repack) {
      configs.push_back({{"a_kb", a_kb}, {"panel_kb", panel_kb}, {"repack", repack}});
    };
    // The others are offered only where they can make a difference.
    const std::int64_t l2_kb = machine.l2_bytes >> 10;
    const Product& product = work.product;
    constexpr std::int64_t kRepack = 112;
    // Unpacked weights are copied once for each block of rows, so their blocks are taller.
    const std::int64_t a_kb = work.has_constant_weights ? l2_kb / 2 : l2_kb * 2;
    const std::int64_t other_a_kb = work.has_constant_weights ? l2_kb * 2 : l2_kb / 2;
    add(a_kb, l2_kb / 8, kRepack);
    if (work.typical_rows > l2_kb / 8) add(other_a_kb, l2_kb / 8, kRepack);
    const bool is_copied = !work.has_constant_weights && product[kB].column_stride != 1;
    if ((is_copied || work.typical_rows > kTileRows) && product.depth > l2_kb / 8)
      add(a_kb, l2_kb / 32, kRepack);
    if (!work.has_constant_weights && !is_copied && work.typical_rows >= kRepack / 4 &&
        work.typical_rows < 4 * kRepack) {
      add(a_kb, l2_kb / 8, work.typical_rows < kRepack ? kRepack / 4 : 4 * kRepack);
    }
    add(0, 8, 0);  // The one that needs no workspace.
    return configs;
  }

  std::unique_ptr<const Multiplier> make(const Work& work, const Config& config,
                                         const Machine& machine) const override {
    return std::make_unique<PackedMultiplier>(work, blocking_for(work, config, machine), machine);
  }
};

}  // namespace

const Method& packed_method() {
  static const PackedMethod method;
  return method;
}

}  // namespace opsel::dnn::cpu
