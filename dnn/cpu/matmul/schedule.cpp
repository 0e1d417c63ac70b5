#include "dnn/cpu/matmul/schedule.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "dnn/cpu/matmul/tile.h"

namespace opsel::dnn::cpu {
namespace {

// Several tasks for each thread even out cores of unequal speed. But they cost locality, and a
// short job may find its operands where the same thread left them.
constexpr std::int64_t kManyTasks = 4;
constexpr double kLongNanoseconds = 500e3;
// Below this, one thread may beat several.
constexpr double kShortNanoseconds = 10e3;
// Threads that write to one row of the output take its cache lines from each other.
constexpr double kSharedRowNanoseconds = 20;

}  // namespace

std::vector<Config> ScheduledAlgorithm::configs(const Problem& problem,
                                                const Machine& machine) const {
  std::vector<Config> configs = method_.configs(work(problem), machine);
  const Config first = configs.front();
  const double nanoseconds = problem.op->operations(problem) / 250 + problem.bytes() / 100;
  const bool is_long = machine.threads > 1 && nanoseconds / machine.threads > kLongNanoseconds;
  for (Config& config : configs) config.add("tasks", is_long ? kManyTasks : 1);
  if (machine.threads == 1) return configs;
  const std::int64_t other = nanoseconds < kShortNanoseconds ? 0 : is_long ? 1 : kManyTasks;
  configs.insert(configs.begin() + 1, first)->add("tasks", other);
  return configs;
}

Sharing::Sharing(const Config& config, const Machine& machine, double nanoseconds)
    : threads(config["tasks"] == 0 ? 1 : machine.threads_for(nanoseconds)),
      tasks(threads == 1 ? 1 : threads * config["tasks"]) {}

Grid Grid::cut(const Product& product, std::int64_t count, const Multiplier& multiplier,
               const Sharing& sharing) {
  const std::int64_t step = multiplier.column_step;
  Grid best{product.rows, product.columns, step, ceil_div(product.columns, step)};
  // Enough whole products balance well as they are.
  if (count % sharing.tasks == 0 || count >= 8 * sharing.tasks) return best;
  const std::int64_t cells = sharing.tasks / std::gcd(sharing.tasks, count);
  double soonest = std::numeric_limits<double>::infinity();
  for (std::int64_t down = 1; down <= std::min(cells, ceil_div(product.rows, kTileRows)); ++down) {
    const std::int64_t across = std::min(cells / down, best.steps);
    const std::int64_t columns = std::min(product.columns, ceil_div(best.steps, across) * step);
    const std::int64_t turns = ceil_div(count * down * across, sharing.threads);
    const auto rows = static_cast<double>(ceil_div(product.rows, down));
    const double time =
        static_cast<double>(turns) * (multiplier.cost.of(rows, static_cast<double>(columns),
                                                         static_cast<double>(product.depth)) +
                                      (across > 1 ? rows * kSharedRowNanoseconds : 0));
    if (time >= soonest) continue;
    soonest = time;
    best.down = down;
    best.across = across;
  }
  return best;
}

Origins::Origins(const Product& product) {
  for (int part = 0; part < Product::kParts; ++part) {
    const Product::Matrix& matrix = product.parts[part];
    operands_[part] = matrix.is_read() ? matrix.operand : product[Product::kOut].operand;
    sizes_[part] = matrix.is_read() ? size_of(matrix.dtype) : 0;
  }
}

Product::Offsets Origins::in_bytes(Product::Offsets elements) const {
  for (int part = 0; part < Product::kParts; ++part) elements[part] *= sizes_[part];
  return elements;
}

bool can_transpose(const Product& product) {
  const DType a = product[Product::kA].dtype;
  return (a == product[Product::kB].dtype || a == DType::kF32) && !product.is_scaled();
}

void transpose(Product& product) {
  std::swap(product.rows, product.columns);
  std::swap(product.parts[Product::kA], product.parts[Product::kB]);
  for (Product::Matrix& part : product.parts) std::swap(part.row_stride, part.column_stride);
}

void zero_rows(const Product& product, const Call& call, std::int64_t first, std::int64_t last) {
  const Strided out(product[Product::kOut]);
  for (std::int64_t row = first; row < last; ++row) {
    std::memset(out.at(call.operand(product[Product::kOut].operand), row, 0), 0,
                product.columns * size_of(out.dtype));
  }
}

}  // namespace opsel::dnn::cpu
