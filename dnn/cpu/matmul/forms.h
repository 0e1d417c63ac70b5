#pragma once

#include <optional>

#include "dnn/cpu/matmul/tile.h"

namespace opsel::dnn::cpu {

// How the tile kernels of one pair of types read b from each place that it can be in.
struct Forms {
  static Forms of(DType a, DType b, Isa isa);

  TileForm constant;
  TileForm repacked;
  std::optional<TileForm> in_place;
};

}  // namespace opsel::dnn::cpu
