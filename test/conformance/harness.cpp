#include "test/conformance/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <utility>

#include "dnn/core/accelerator.h"
#include "dnn/core/parse.h"
#include "dnn/core/verify.h"
#include "dnn/core/walk.h"
#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/host.h"
#include "src/executable.h"
#include "src/heuristic.h"
#include "test/conformance/guarded_memory.h"

namespace opsel::test {
namespace {

constexpr double kCheckedOperations = 3e7;

int widest_split = 0;

void run_in_reverse(void* /*user*/, int count, opsel_task task, void* closure) {
  widest_split = std::max(widest_split, count);
  while (count > 0) task(closure, --count);
}

std::vector<std::unique_ptr<runtime::Context>> make_contexts() {
  std::vector<std::unique_ptr<runtime::Context>> made;
  if (const char* device = std::getenv("OPSEL_TEST_DEVICE")) {
    opsel_context_options options{};
    options.device = device;
    options.cache = "";
    made.push_back(std::make_unique<runtime::Context>(options));
    return made;
  }
  const char* only = std::getenv("OPSEL_TEST_ISA");
  const int best = static_cast<int>(dnn::cpu::best_isa());
  for (int isa = best; isa >= 0; --isa) {
    if (only != nullptr && isa != std::min(best, dnn::find_name(only, dnn::kIsaNames, "ISA")))
      continue;
    for (const int threads : {1, 3, kManyThreads}) {
      dnn::Machine machine = dnn::cpu::host_machine(threads, static_cast<dnn::Isa>(isa));
      machine.least_share_nanoseconds = 1e-3;
      if (threads == 3) machine.l2_bytes = 32 << 10;
      opsel_context_options options{};
      options.cache = "";
      if (threads == kManyThreads) options.executor.run = run_in_reverse;
      made.push_back(std::make_unique<runtime::Context>(
          options, dnn::cpu::make_device(dnn::cpu::registry(), machine)));
    }
  }
  return made;
}

class SkipWithoutDevice final : public testing::Environment {
  void SetUp() override {
    try {
      if (std::getenv("OPSEL_TEST_DEVICE") != nullptr) contexts();
    } catch (const dnn::Error& error) {
      if (error.status() != OPSEL_UNAVAILABLE) throw;
      GTEST_SKIP() << error.what();
    }
  }
};
[[maybe_unused]] const auto* const kSkip = testing::AddGlobalTestEnvironment(new SkipWithoutDevice);

// One problem's operands in guarded memory.
class Operands {
 public:
  Operands(const dnn::Problem& problem, const Scenario& scenario) : problem_(problem) {
    dnn::Random random(scenario.seed);
    for (int i = 0; i < problem.size(); ++i) {
      const dnn::Extent extent = layout(i).extent();
      data_.push_back(memory_.emplace_back(extent.size(), !random.one_in(3)).data() - extent.begin);
      if (!problem.is_output(i)) problem.op->fill(problem, i, data_[i], random);
      if (problem.name_of(i) == scenario.on_host) on_host_ = i;
    }
    if (scenario.prepare) scenario.prepare(problem, data_);
    while (!problem.is_output(first_output_)) {
      memory_[first_output_].make_read_only();
      ++first_output_;
    }
    for (int i = 0; i < first_output_ && scenario.in_place; ++i) {
      if (problem.role_of(i).is(dnn::Role::kInPlace) && layout(i) == layout(first_output_)) {
        aliased_ = i;
      }
    }
  }

  dnn::Data data() const { return data_; }

  void run(const runtime::Executable& executable, const dnn::Device& device) const {
    for (int i = first_output_; i < problem_.size(); ++i) memory_[i].poison();
    if (aliased_ >= 0) {
      std::memcpy(memory_[first_output_].data(), memory_[aliased_].data(),
                  layout(aliased_).extent().size());
    }
    if (device.accelerator() != nullptr) return run_on_copies(executable, device);
    const GuardedMemory workspace(executable.workspace(), /*guard_at_end=*/true);
    execute(executable, data_, workspace.data(), nullptr);
  }

  // Poisons the outputs' elements, and returns their bytes. Sets `stray` if any other was written.
  std::string take_outputs(bool& stray) const {
    std::string bytes;
    for (int i = first_output_; i < problem_.size(); ++i) {
      const std::int64_t size = size_of(layout(i).dtype);
      dnn::for_each_offset(layout(i), [&](std::int64_t offset) {
        char* element = static_cast<char*>(data_[i]) + offset * size;
        // Which NaN comes out is no part of the answer.
        const bool is_nan = is_inexact(i) && std::isnan(std::norm(to_complex(i, offset)));
        if (!is_nan) bytes.append(element, size);
        std::memset(element, static_cast<int>(kPoison), size);
      });
      stray |= std::ranges::count(memory_[i].pages(), kPoison) != std::ssize(memory_[i].pages());
    }
    return bytes;
  }

 private:
  void execute(const runtime::Executable& executable, dnn::Data data, void* workspace,
               void* stream) const {
    std::deque<opsel_packed> packed;
    std::vector<opsel_argument> arguments;
    for (int i = 0; i < problem_.size(); ++i) {
      opsel_argument& argument = arguments.emplace_back();
      if (problem_.operands[i].constant) {
        argument.packed = &packed.emplace_back(executable.pack(i, data[i], stream));
      } else if (problem_.op->reads(problem_, i)) {
        argument.data = data[i == aliased_ ? first_output_ : i];
      }
    }
    widest_split = 0;  // Packing does not count.
    executable.execute(arguments, workspace, executable.workspace(), stream);
  }

  // Whole pages are copied, so that alignment is kept and a stray write comes back.
  void run_on_copies(const runtime::Executable& executable, const dnn::Device& device) const {
    const dnn::Accelerator& accelerator = *device.accelerator();
    std::vector<dnn::Buffer> copies;
    std::vector<void*> data = data_;
    for (int i = 0; i < problem_.size(); ++i) {
      const std::span<std::byte> pages = memory_[i].pages();
      copies.push_back(device.allocate(std::ssize(pages), dnn::Device::Use::kData));
      accelerator.copy(copies[i].get(), pages.data(), std::ssize(pages));
      if (i == on_host_) continue;
      data[i] = copies[i].get() + (static_cast<std::byte*>(data_[i]) - pages.data());
    }
    const dnn::Buffer workspace = device.allocate(executable.workspace(), dnn::Device::Use::kData);
    accelerator.fill(workspace.get(), static_cast<int>(kPoison), executable.workspace());
    execute(executable, data, workspace.get(), accelerator.stream());
    for (int i = first_output_; i < problem_.size(); ++i) {
      const std::span<std::byte> pages = memory_[i].pages();
      accelerator.copy(pages.data(), copies[i].get(), std::ssize(pages));
    }
  }

  const dnn::Layout& layout(int i) const { return problem_.operands[i].layout; }
  bool is_inexact(int i) const { return !is_integer(layout(i).dtype); }
  std::complex<double> to_complex(int i, std::int64_t offset) const {
    return dnn::to_complex(dnn::load(layout(i).dtype, data_[i], offset));
  }

  const dnn::Problem& problem_;
  std::deque<GuardedMemory> memory_;
  std::vector<void*> data_;
  int first_output_ = 0;
  int aliased_ = -1;
  int on_host_ = -1;
};

// Calls visit(operand, offset, value) for each element of each named operand.
template <class Visit>
void for_each_value(const dnn::Problem& problem, const Values& values, Visit visit) {
  std::size_t named = 0;
  for (int i = 0; i < problem.size(); ++i) {
    const auto found = values.find(problem.name_of(i));
    if (found == values.end()) continue;
    ++named;
    const dnn::Layout& layout = problem.operands[i].layout;
    ASSERT_EQ(layout.elements() % std::ssize(found->second), 0) << found->first;
    for (std::int64_t position = 0; position < layout.elements(); ++position) {
      visit(i, layout.offset_of(position), found->second[position % found->second.size()]);
    }
  }
  ASSERT_EQ(named, values.size()) << "values for an operand that the problem lacks";
}

}  // namespace

dnn::Problem parse(std::string_view text) { return dnn::parse_problem(text, dnn::cpu::registry()); }

const std::vector<std::unique_ptr<runtime::Context>>& contexts() {
  static const auto all = make_contexts();
  return all;
}

std::set<std::string> check_everywhere(const dnn::Problem& problem, const Scenario& scenario) {
  const dnn::Problem canonical = problem.canonical();
  const Operands operands(problem, scenario);
  // From the problem as given, so that its canonical form is tested too.
  const dnn::Expectation expectation(problem, operands.data(), kCheckedOperations);
  std::set<std::string> ran;
  std::map<std::pair<dnn::Isa, std::string>, std::string> deterministic_bytes;
  for (const auto& context : contexts()) {
    for (runtime::Planned& planned :
         runtime::plan_all(*context, canonical, {OPSEL_STRATEGY_HEURISTIC})) {
      if (!planned.refusal.empty()) continue;
      const dnn::Choice choice = planned.choice;
      const dnn::Traits traits = planned.traits;
      // The reference is slow, and the same on every instruction set.
      const bool is_new = ran.insert(choice.algorithm).second;
      if ((traits & OPSEL_NAIVE) != 0 && !is_new) continue;

      operands.run({*context, problem, canonical, std::move(planned)}, context->device());
      if (scenario.widest_splits != nullptr) {
        int& widest = (*scenario.widest_splits)[choice.algorithm];
        widest = std::max(widest, widest_split);
      }
      std::string fault = expectation.find_mismatch(operands.data());
      if (fault.empty() && scenario.inspect) fault = scenario.inspect(problem, operands.data());
      bool stray = false;
      const std::string bytes = operands.take_outputs(stray);
      if (stray) fault += " it wrote outside its outputs";
      const std::pair key(context->device().machine().isa, choice.without_configs().text());
      if ((traits & OPSEL_DETERMINISTIC) != 0 &&
          deterministic_bytes.try_emplace(key, bytes).first->second != bytes) {
        fault += " its bits changed with the configuration or thread count";
      }
      if (fault.empty()) continue;
      ADD_FAILURE() << problem.text(true) << "\n  " << choice.text() << " on "
                    << context->device().key() << (scenario.in_place ? ", in place" : "") << ": "
                    << fault;
      return ran;
    }
  }
  EXPECT_FALSE(ran.empty()) << problem.text();
  return ran;
}

void expect_everywhere(std::string_view text, const Values& inputs, const Values& outputs,
                       double tolerance) {
  Scenario scenario;
  scenario.prepare = [&](const dnn::Problem& problem, dnn::Data data) {
    for_each_value(problem, inputs, [&](int operand, std::int64_t offset, double value) {
      dnn::store(problem.operands[operand].layout.dtype, data[operand], offset, value);
    });
  };
  scenario.inspect = [&](const dnn::Problem& problem, dnn::Data data) {
    std::string fault;
    for_each_value(problem, outputs, [&](int operand, std::int64_t offset, double value) {
      const double actual =
          dnn::load_real(problem.operands[operand].layout.dtype, data[operand], offset);
      const bool is_near = std::isfinite(value) &&
                           std::abs(actual - value) <= tolerance * std::max(1.0, std::abs(value));
      if (fault.empty() && !is_near && actual != value &&
          !(std::isnan(actual) && std::isnan(value))) {
        fault = dnn::concat(problem.name_of(operand), " at offset ", offset, " is ", actual,
                            ", not the stated ", value);
      }
    });
    return fault;
  };
  check_everywhere(parse(text), scenario);
}

std::string refusal_of(std::string_view problem) {
  try {
    parse(problem);
    return "accepted";
  } catch (const dnn::Error& error) {
    return error.what();
  }
}

}  // namespace opsel::test
