// Grouped matmul's schedule: large products are cut into cells, and consecutive cells are bundled
// into tasks of about equal cost, all in one parallel region.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "dnn/cpu/matmul/partial_sums.h"
#include "dnn/cpu/matmul/schedule.h"
#include "dnn/ops/matmul/grouped.h"

namespace opsel::dnn::cpu {
namespace {

Work work_of(const Problem& problem, int group) {
  // No group can prefetch the next, so the bytes do not matter.
  return {group_product(problem, group), problem.operands[group_count(problem)].constant, 0};
}

bool is_empty(const Product& product) { return product.rows == 0 || product.columns == 0; }

// How a method suits the groups, which may be of very different shapes.
class Fit {
 public:
  Fit(const Problem& problem, const Method& method, const Machine& machine) {
    for (int i = 0, count = group_count(problem); i < count; ++i) {
      const Work work = work_of(problem, i);
      const Availability refusal = method.is_available(work, machine);
      if (!is_empty(work.product) && refusal_.empty()) refusal_ = refusal;
      levels_.push_back(is_empty(work.product) || !refusal.empty() ? kUnable
                        : method.is_preferred(work, machine)       ? kPreferred
                                                                   : kAble);
      best_ = std::max(best_, levels_.back());
    }
  }

  Availability first_refusal() const { return refusal_; }
  bool takes_any() const { return best_ != kUnable; }
  bool is_preferred() const { return best_ == kPreferred; }
  // It takes the groups that prefer it, or if none does, all that it can.
  bool takes(int group) const { return takes_any() && levels_[group] == best_; }

 private:
  enum Level : std::uint8_t { kUnable, kAble, kPreferred };

  std::vector<Level> levels_;
  Level best_ = kUnable;
  Availability refusal_ = kAvailable;
};

// For the groups that an algorithm's own method leaves.
std::unique_ptr<const Multiplier> usual_multiplier(const Work& work, const Machine& machine) {
  return make_multiplier(packed_method(), work, packed_method().configs(work, machine).front(),
                         machine);
}

class GroupPlan final : public Plan {
 public:
  GroupPlan(const Problem& problem, const Method& method, const Config& config, Builder& builder)
      : all_threads_(builder.machine().threads) {
    std::vector<Product> products;
    double total = 0;
    std::int64_t scratch_bytes = 0;
    const Machine& machine = builder.machine();
    const Fit fit(problem, method, machine);
    for (int i = 0, count = group_count(problem); i < count; ++i) {
      const Work work = work_of(problem, i);
      const Group& group =
          groups_.emplace_back(fit.takes(i) ? make_multiplier(method, work, config, machine)
                                            : usual_multiplier(work, machine),
                               Origins(work.product));
      total += group.multiplier->cost.of(products.emplace_back(work.product));
      if (is_empty(work.product)) continue;
      scratch_bytes = std::max(scratch_bytes, group.multiplier->scratch_bytes);
    }
    const Sharing sharing(config, machine, total);
    threads_ = sharing.threads;
    scratch_ = builder.reserve(scratch_bytes, threads_);

    // No cell is more than a fraction of a task, so that tasks end near their share.
    const double share = total / static_cast<double>(sharing.tasks);
    double done = 0;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      const Product& product = products[i];
      if (is_empty(product)) continue;
      const double cost = groups_[i].multiplier->cost.of(product);
      const int parts = threads_ == 1 ? 1 : static_cast<int>(std::ceil(4 * cost / share));
      const Grid grid = Grid::cut(product, 1, *groups_[i].multiplier, Sharing(parts));
      for (std::int64_t index = 0; index < grid.cells(); ++index) {
        const double cell_cost = cost / static_cast<double>(grid.cells());
        if (done + cell_cost / 2 >= share * static_cast<double>(task_starts_.size())) {
          task_starts_.push_back(cells_.size());
        }
        done += cell_cost;
        Cell& cell = cells_.emplace_back(&groups_[i]);
        cell.block.depth = product.depth;
        grid.place(index, cell.block);
      }
    }
    task_starts_.push_back(cells_.size());
  }

  void exec(const Call& call) const override {
    parallel_for(call.executor, threads_, std::ssize(task_starts_) - 1,
                 [&](std::int64_t task, int lane) {
                   for (std::size_t i = task_starts_[task]; i < task_starts_[task + 1]; ++i) {
                     Block block = cells_[i].block;
                     cells_[i].group->origins.locate(call, {}, block);
                     cells_[i].group->multiplier->multiply(block, call.at(scratch_, lane));
                   }
                 });
  }

  std::optional<Packing> packing(int operand) const override {
    return groups_[operand - groups_.size()].multiplier->weights->packing({}, all_threads_);
  }

 private:
  struct Group {
    std::unique_ptr<const Multiplier> multiplier;
    Origins origins;
  };
  struct Cell {
    const Group* group;
    Block block{};
  };

  std::vector<Group> groups_;
  std::vector<Cell> cells_;
  std::vector<std::size_t> task_starts_;
  Slot scratch_;
  int threads_;
  int all_threads_;
};

class GroupAlgorithm final : public ScheduledAlgorithm {
 public:
  using ScheduledAlgorithm::ScheduledAlgorithm;

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    const Availability refusal = Fit(problem, packed_method(), machine).first_refusal();
    if (!refusal.empty()) return refusal;
    const Fit fit(problem, method(), machine);
    return fit.takes_any() ? kAvailable : fit.first_refusal();
  }

  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    return Fit(problem, method(), machine).is_preferred();
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    return std::make_unique<GroupPlan>(problem, method(), config, builder);
  }

 private:
  // The group with the largest output.
  Work work(const Problem& problem) const override {
    const std::span outputs = std::span(problem.operands).last(group_count(problem));
    const auto size = [](const Operand& output) { return output.layout.elements(); };
    return work_of(problem,
                   static_cast<int>(std::ranges::max_element(outputs, {}, size) - outputs.begin()));
  }
};

}  // namespace

const Algorithm& packed_grouped_matmul() {
  static const GroupAlgorithm algorithm(packed_method());
  return algorithm;
}

const Algorithm& dot_grouped_matmul() {
  static const GroupAlgorithm algorithm(dot_method());
  return algorithm;
}

}  // namespace opsel::dnn::cpu
