// A method multiplies blocks on one thread. A schedule cuts an operator's work into blocks and
// shares them out. Each pair of the two is an algorithm.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/matmul/block.h"
#include "dnn/cpu/matmul/panel.h"

namespace opsel::dnn::cpu {

// What a method is planned for. No block is larger than the product.
struct Work {
  Work(const Product& product, bool has_constant_weights, double bytes)
      : product(product),
        has_constant_weights(has_constant_weights),
        bytes(bytes),
        typical_rows(product.rows),
        typical_depth(product.depth) {}

  // For a method that reads packed weights only from their whole columns.
  Product::Matrix unpanelled_b() const {
    const Product::Matrix& b = product[Product::kB];
    return has_constant_weights ? Product::Matrix{b.operand, b.dtype, 1, product.stored_depth} : b;
  }

  Product product;
  bool has_constant_weights;
  double bytes;            // Of the whole problem.
  std::int64_t count = 1;  // The most products that one block may hold.
  // These are less than the product's where it is cut into segments.
  std::int64_t typical_rows;
  std::int64_t typical_depth;
};

// Roughly what a block costs one thread, in nanoseconds.
struct Cost {
  double of(double rows, double columns, double depth) const {
    columns = std::ceil(columns / lanes) * lanes;
    return per_block + (rows * columns * per_term + rows * per_a + columns * per_b) * depth +
           rows * columns * per_output;
  }
  double of(const Product& product) const {
    return of(static_cast<double>(product.rows), static_cast<double>(product.columns),
              static_cast<double>(product.depth));
  }

  double lanes = 1;  // Columns cost as whole vectors.
  double per_block = 50;
  double per_term = 0;
  double per_a = 0;
  double per_b = 0;
  double per_output = 0.05;
};

class Multiplier {
 public:
  virtual ~Multiplier() = default;
  // The block's first column is a multiple of `column_step`.
  virtual void multiply(const Block& block, std::byte* scratch) const = 0;

  std::optional<PackedWeights> weights;  // If they are constant.
  std::int64_t scratch_bytes = 0;
  std::int64_t column_step = 1;
  std::int64_t most_products = 1;  // In one block.
  Cost cost;
};

class Method {
 public:
  virtual ~Method() = default;
  virtual Algorithm::Info info() const = 0;
  virtual Availability is_available(const Work& work, const Machine& machine) const = 0;
  virtual bool is_preferred(const Work& /*work*/, const Machine& /*machine*/) const { return true; }
  virtual std::vector<Config> configs(const Work& /*work*/, const Machine& /*machine*/) const {
    return {Config()};
  }
  // For a depth of at most kStretch. See `make_multiplier`.
  virtual std::unique_ptr<const Multiplier> make(const Work& work, const Config& config,
                                                 const Machine& machine) const = 0;
};

// Outer products in register tiles, over panels of b. Every type, and any strides of a and b.
const Method& packed_method();
// Dot products along the depth, for a few rows or columns.
const Method& dot_method();
// Several rows in each vector, for a few columns and terms.
const Method& shuffle_method();
// All of b in registers and a row in each vector, for a few columns and terms.
const Method& tiny_method();

}  // namespace opsel::dnn::cpu
