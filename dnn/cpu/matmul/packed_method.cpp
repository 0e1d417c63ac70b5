#include <algorithm>
#include <cstdlib>
#include <memory>

#include "dnn/cpu/matmul/packed_multiplier.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

inline std::int64_t knob(const char* name, std::int64_t fallback) {
  const char* text = std::getenv(name);
  return text ? std::atoll(text) : fallback;
}

constexpr std::int64_t kNever = 1 << 30;

// A configuration scales the default blocking in eighths, so that it also suits other sizes.
Blocking blocking_for(const Work& work, const Config& config, const Machine& machine) {
  const Product& product = work.product;
  const Forms forms = Forms::of(product[kA].dtype, product[kB].dtype, machine.isa);
  const TileKernels& tiles =
      tile_kernels(machine.isa, work.has_constant_weights ? forms.constant : forms.repacked);
  const std::int64_t panel_row_bytes = tiles.panel * size_of(tiles.b_type);
  const std::int64_t depth = (config["panel_kb"] << 10) / panel_row_bytes;
  const std::int64_t row_bytes =
      std::clamp<std::int64_t>(product.depth, 64, 8192) * size_of(tiles.a_type);
  const std::int64_t rows = std::max((config["a_kb"] << 10) / row_bytes, config["a_kb"] / 4);
  // Short rows of b already lie as a panel would, and only a conversion is worth a copy.
  const bool is_like_panel =
      std::abs(product[kB].row_stride) <= 2 * tiles.panel && forms.in_place == forms.repacked;
  return {round_up(std::max<std::int64_t>(rows, 1), kTileRows),
          round_up(std::max<std::int64_t>(depth, 1), 4), is_like_panel ? kNever : config["repack"]};
}

class PackedMethod final : public Method {
 public:
  Algorithm::Info info() const override {
    return {"packed", "1", kReproducible | OPSEL_CAPTURE_SAFE};
  }

  Availability is_available(const Work& work) const override {
    return work.product[kOut].column_stride == 1 ? kAvailable
                                                 : "the output's rows are not contiguous";
  }

  std::vector<Config> configs(const Work& /*work*/, const Machine& machine) const override {
    const std::int64_t l2_kb = machine.l2_bytes >> 10;
    const auto config = [](std::int64_t a_kb, std::int64_t panel_kb, std::int64_t repack) {
      return Config{{"a_kb", a_kb}, {"panel_kb", panel_kb}, {"repack", repack}};
    };
    const std::int64_t a = knob("K_A", l2_kb / 2), p = knob("K_P", l2_kb / 8), r = knob("K_R", 19);
    return {config(a, p, r),         config(a * 4, p, r), config(a, p * 2, r), config(a, p / 4, r),
            config(a * 4, p / 4, r), config(a, p, 7),     config(a, p, 64)};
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
