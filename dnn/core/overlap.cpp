#include "dnn/core/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace opsel::dnn {
namespace {

// Can the sum of step * i, with each i in [0, most], land in a range?
class BoundedSum {
 public:
  void add(std::int64_t step, std::int64_t most) {
    if (step == 0 || most == 0) return;
    reach_ += step * most;
    Term* const end = terms_.data() + count_;
    Term* const place = std::find_if(terms_.data(), end, [&](Term t) { return t.step <= step; });
    if (place != end && place->step == step) {
      place->most += most;
      return;
    }
    std::move_backward(place, end, end + 1);
    *place = {step, most};
    ++count_;
  }
  std::int64_t reach() const { return reach_; }
  bool lands_in(std::int64_t low, std::int64_t high) { return search(0, reach_, low, high); }

 private:
  struct Term {
    std::int64_t step;
    std::int64_t most;
  };

  bool search(int term, std::int64_t reach, std::int64_t low, std::int64_t high) {
    if (high < 0 || low > reach) return false;
    if (term == count_ || --patience_ < 0) return true;
    const auto [step, most] = terms_[term];
    const std::int64_t rest = reach - step * most;
    const std::int64_t last = std::min(most, high / step);
    for (std::int64_t i = low > rest ? ceil_div(low - rest, step) : 0; i <= last; ++i) {
      if (search(term + 1, rest, low - i * step, high - i * step)) return true;
    }
    return false;
  }

  std::array<Term, std::size_t{2} * kMaxRank> terms_{};  // Largest step first.
  int count_ = 0;
  std::int64_t reach_ = 0;
  int patience_ = 1 << 20;
};

}  // namespace

bool overlaps(const Layout& a, const Layout& b, std::int64_t distance) {
  if (a.elements() == 0 || b.elements() == 0) return false;
  // Walk a up from its lowest byte and b down from its highest: they meet if the walks add up.
  BoundedSum sum;
  for (const Layout* layout : {&a, &b}) {
    for (int dim = 0; dim < layout->rank(); ++dim) {
      sum.add(std::abs(layout->strides[dim]) * size_of(layout->dtype), layout->shape[dim] - 1);
    }
  }
  const std::int64_t gap = distance + b.extent().end - 1 - a.extent().begin;
  return sum.lands_in(gap - (size_of(a.dtype) - 1) - (size_of(b.dtype) - 1), gap);
}

bool overlaps_itself(const Layout& layout) {
  if (layout.elements() == 0) return false;
  // Two indices first differ in some dimension, by 1 or more; the later ones may differ either way.
  BoundedSum later;
  const Dims order = layout.memory_order();
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto dim = static_cast<int>(order[i]);
    const std::int64_t step = std::abs(layout.strides[dim]);
    const std::int64_t most = layout.shape[dim] - 1;
    if (most == 0) continue;
    if (const std::int64_t target = later.reach() / 2 - step; target >= 0) {
      BoundedSum sum = later;
      sum.add(step, most - 1);
      if (sum.lands_in(target, target)) return true;
    }
    later.add(step, 2 * most);
  }
  return false;
}

}  // namespace opsel::dnn
