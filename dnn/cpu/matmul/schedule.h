#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "dnn/cpu/matmul/method.h"

namespace opsel::dnn::cpu {

// A method under one operator's schedule.
class ScheduledAlgorithm : public Algorithm {
 public:
  explicit ScheduledAlgorithm(const Method& method) : ScheduledAlgorithm(method, method.info()) {}
  ScheduledAlgorithm(const Method& method, Info info)
      : Algorithm(std::move(info)), method_(method) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    return method_.is_available(work(problem), machine);
  }
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    return method_.is_preferred(work(problem), machine);
  }
  // The method's configurations, each with "tasks": how many each thread gets, or 0 for one thread.
  std::vector<Config> configs(const Problem& problem, const Machine& machine) const override;

 protected:
  // The product that the method is judged by.
  virtual Work work(const Problem& problem) const = 0;
  const Method& method() const { return method_; }

 private:
  const Method& method_;
};

// How many threads share work of this cost, and how many tasks they should get in all.
struct Sharing {
  Sharing(const Config& config, const Machine& machine, double nanoseconds);
  explicit Sharing(int parts) : threads(parts), tasks(parts) {}

  int threads;
  std::int64_t tasks;
};

// One product's output, cut into rectangles.
struct Grid {
  // The cut of `count` equal products that should finish soonest.
  static Grid cut(const Product& product, std::int64_t count, const Multiplier& multiplier,
                  const Sharing& sharing);

  std::int64_t cells() const { return down * across; }
  // Sets the block's rectangle.
  void place(std::int64_t cell, Block& block) const {
    const std::int64_t i = cell / across;
    const std::int64_t j = cell % across;
    block.row = rows * i / down;
    block.rows = rows * (i + 1) / down - block.row;
    block.column = steps * j / across * step;
    block.columns = std::min(columns, steps * (j + 1) / across * step) - block.column;
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t step;   // Columns are cut at multiples of it,
  std::int64_t steps;  // of which there are this many.
  std::int64_t down = 1;
  std::int64_t across = 1;
};

// Finds a product's parts among a call's operands.
class Origins {
 public:
  explicit Origins(const Product& product);

  // `offsets` count bytes. A part that is not read gets a pointer that is never followed.
  void locate(const Call& call, const Product::Offsets& offsets, Block& block) const {
    for (int part = 0; part < Product::kParts; ++part) {
      block.origin[part] = call.operand(operands_[part]) + offsets[part];
    }
  }
  Product::Offsets in_bytes(Product::Offsets elements) const;

 private:
  std::array<int, Product::kParts> operands_;
  Product::Offsets sizes_;
};

// Whether the kernels take this product's types with a and b in each other's place.
bool can_transpose(const Product& product);
// Makes it work out the output's transpose, as that of b times that of a.
void transpose(Product& product);

// For an output whose rows are contiguous.
void zero_rows(const Product& product, const Call& call, std::int64_t first, std::int64_t last);

}  // namespace opsel::dnn::cpu
