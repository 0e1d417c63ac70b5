#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dnn/core/operator.h"

namespace opsel::dnn {

// What an operator's reference says that the outputs must be. The profiler and the tests work it
// out once, and hold each algorithm to it. All data is in host memory.
class Expectation final : private ReferenceSink {
 public:
  // Covers about `operations` worth of reference units, the first and last among them.
  // `problem` must outlive it.
  Expectation(const Problem& problem, Data inputs, double operations);

  // Describes the first wrong element, or returns nothing when all are right.
  std::string find_mismatch(Data outputs) const;

 private:
  struct Element {
    int operand;
    std::int64_t offset;
    Scalar exact;
    Scalar low;
    Scalar high;
  };

  void put(int operand, std::int64_t offset, const Scalar& exact, double slack) override;

  const Problem& problem_;
  std::vector<Element> elements_;
  std::size_t capacity_;
  std::uint64_t seen_ = 0;
  Random random_{1};
};

}  // namespace opsel::dnn
