#include "src/bucket.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "dnn/core/operator.h"

namespace opsel::runtime {
namespace {

// FNV-1a. Unlike std::hash it is the same in every build, and a collision costs only speed.
class Digest {
 public:
  void add(std::int64_t small) { value_ = (value_ ^ static_cast<std::uint8_t>(small)) * kPrime; }
  void add(std::string_view text) {
    for (const char letter : text) add(letter);
    add(' ');
  }
  std::uint64_t value() const { return value_; }

 private:
  static constexpr std::uint64_t kPrime = 0x100000001b3;
  std::uint64_t value_ = 0xcbf29ce484222325;
};

}  // namespace

std::uint64_t bucket_of(const dnn::Problem& problem) {
  Digest digest;
  digest.add(problem.op->name());
  for (int i = 0; i < problem.size(); ++i) {
    const dnn::Layout& layout = problem.operands[i].layout;
    digest.add(problem.role_of(i).name);
    digest.add(static_cast<int>(layout.dtype));
    digest.add(static_cast<int>(problem.operands[i].constant));
    for (int dim = 0; dim < layout.rank(); ++dim) {
      digest.add(std::bit_width(static_cast<std::uint64_t>(layout.shape[dim] - 1)));
      // Reversed, broadcast, contiguous or any other.
      digest.add(std::clamp<std::int64_t>(layout.strides[dim], -1, 2));
    }
  }
  for (std::size_t i = 0; i < problem.attributes.size(); ++i) {
    const dnn::AttributeSpec& spec = problem.op->attributes()[i];
    if (problem.attributes[i] == spec.fallback) continue;
    digest.add(spec.name);
    digest.add(spec.format(problem.attributes[i]));
  }
  digest.add(static_cast<int>(problem.math));
  return digest.value();
}

double work_of(const dnn::Problem& problem) {
  return problem.op->operations(problem) + problem.bytes();
}

}  // namespace opsel::runtime
