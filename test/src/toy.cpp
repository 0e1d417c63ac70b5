#include "test/src/toy.h"

#include <chrono>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "dnn/core/parse.h"
#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/reference.h"

namespace opsel::test {
namespace {

enum : std::uint8_t { kX, kW, kOut };
constexpr int kFlag = 0;

std::int64_t size_of(const dnn::Description& problem) { return problem.layout(kX).elements(); }

class ToyOperator final : public dnn::Operator {
 public:
  ToyOperator()
      : Operator({"toy",
                  {{"x"}, {"w", dnn::Role::kPackable}, {"out", dnn::Role::kOutput}},
                  {{"flag", dnn::AttributeSpec::Kind::kFlag, std::int64_t{0}}}}) {}

  std::vector<dnn::Operand> infer(dnn::Description& inputs) const override {
    return {{kOut, inputs.layout(kX)}};
  }
  double operations(const dnn::Problem& problem) const override {
    return static_cast<double>(size_of(problem));
  }
  std::int64_t reference_units(const dnn::Problem& problem) const override {
    return size_of(problem);
  }
  void reference(const dnn::Problem& /*problem*/, dnn::Data data, std::int64_t unit,
                 dnn::ReferenceSink& sink) const override {
    const auto value = [&](int operand) {
      return dnn::load_real(dnn::DType::kF32, data[operand], unit);
    };
    sink.put(kOut, unit, value(kX) * value(kW), 0);
  }
};

class ToyPlan final : public dnn::Plan {
 public:
  ToyPlan(ToyAlgorithm spec, std::int64_t size, std::int64_t delay, std::atomic<int>& calls,
          dnn::Child child)
      : spec_(std::move(spec)),
        size_(size),
        delay_(delay),
        calls_(calls),
        child_(std::move(child)) {}

  void exec(const dnn::Call& call) const override {
    ++calls_;
    const auto deadline = std::chrono::steady_clock::now() + delay_;
    while (std::chrono::steady_clock::now() < deadline) {
    }
    if (child_.plan) return child_.exec(call, call.data);
    const float error = spec_.fault == ToyAlgorithm::Fault::kWrongValues ? 0.01F : 0;
    for (std::int64_t i = 0; i < size_; ++i) {
      if (spec_.fault == ToyAlgorithm::Fault::kSkipsOneElement && i == size_ / 3) continue;
      call.operand<float>(kOut)[i] =
          call.operand<float>(kX)[i] * call.operand<float>(kW)[i] + error;
    }
  }

  std::optional<dnn::Packing> packing(int /*operand*/) const override {
    const std::int64_t bytes = size_ * 4;
    return dnn::Packing{spec_.format, bytes, [bytes](const dnn::Call& call) {
                          std::memcpy(call.data[1], call.data[0], bytes);
                        }};
  }

 private:
  ToyAlgorithm spec_;
  std::int64_t size_;
  std::chrono::microseconds delay_;
  std::atomic<int>& calls_;
  dnn::Child child_;
};

class Toy final : public dnn::Algorithm {
 public:
  Toy(const ToyAlgorithm& spec, std::atomic<int>& calls)
      : Algorithm({spec.name, spec.revision, spec.traits}), spec_(spec), calls_(calls) {}

  dnn::Availability is_available(const dnn::Problem& problem,
                                 const dnn::Machine& /*machine*/) const override {
    if (problem.flag(kFlag) != spec_.is_adapter) return "the flag is not for it";
    return size_of(problem) > spec_.max_size ? "it is too large" : dnn::kAvailable;
  }
  std::vector<dnn::Config> configs(const dnn::Problem& /*problem*/,
                                   const dnn::Machine& /*machine*/) const override {
    if (spec_.delays == std::vector{0}) return {dnn::Config()};
    std::vector<dnn::Config> configs;
    configs.reserve(spec_.delays.size());
    for (const int delay : spec_.delays) configs.push_back({{"delay", delay}});
    return configs;
  }
  dnn::PlanPtr build(const dnn::Problem& problem, const dnn::Config& config,
                     dnn::Builder& builder) const override {
    builder.reserve(spec_.workspace);
    dnn::Child child;
    if (spec_.is_adapter) {
      dnn::Description plain = problem;
      plain.set_attribute("flag", "false");
      child = builder.plan_child(dnn::Problem(std::move(plain)));
    }
    const std::int64_t delay = config == dnn::Config() ? 0 : config["delay"];
    return std::make_unique<ToyPlan>(spec_, size_of(problem), delay, calls_, std::move(child));
  }

 private:
  ToyAlgorithm spec_;
  std::atomic<int>& calls_;
};

}  // namespace

ToyRuntime::ToyRuntime(const std::vector<ToyAlgorithm>& algorithms, opsel_context_options options) {
  static const ToyOperator op;
  dnn::Registry::Row row{&op, {}};
  for (const ToyAlgorithm& spec : algorithms) {
    row.algorithms.push_back(algorithms_.emplace_back(std::make_unique<Toy>(spec, calls)).get());
  }
  row.algorithms.push_back(&dnn::cpu::reference());
  registry_ = std::make_unique<dnn::Registry>(std::vector{row});

  for (const char** path : {&options.cache, &options.base_cache, &options.record}) {
    if (*path == nullptr) *path = "";
  }
  options.strategy = OPSEL_STRATEGY_CACHED;
  if (options.log_level == OPSEL_LOG_DEFAULT) options.log_level = OPSEL_LOG_INFO;
  options.log_user = &log;
  options.log_sink = [](void* user, opsel_log_level /*level*/, const char* message) {
    *static_cast<std::string*>(user) += dnn::concat(message, "\n");
  };
  const dnn::Machine machine =
      dnn::cpu::host_machine(std::max(options.threads, 1), dnn::Isa::kBaseline);
  context_ =
      std::make_unique<runtime::Context>(options, dnn::cpu::make_device(*registry_, machine));
}

dnn::Problem ToyRuntime::problem(std::int64_t size, std::string_view more) const {
  return dnn::parse_problem(dnn::concat("toy x=f32:", size, " w=f32:", size, more), *registry_);
}

runtime::Executable ToyRuntime::plan(std::int64_t size, const opsel_policy& policy,
                                     std::string_view more) {
  return runtime::make_executable(*context_, problem(size, more),
                                  runtime::Policy::from(&policy, context_->strategy()));
}

std::string ToyRuntime::choice(std::int64_t size, const opsel_policy& policy,
                               std::string_view more) {
  const runtime::Executable executable = plan(size, policy, more);
  run_toy(executable);
  return executable.planned().choice.text();
}

std::vector<std::uint64_t> ToyRuntime::counters() {
  const runtime::Records::Counters& now = context_->records().counters();
  return {now.hits, now.borrowed, now.misses, now.stale, now.profiled};
}

void run_toy(const runtime::Executable& plan) {
  const auto size = static_cast<std::size_t>(size_of(plan.problem()));
  const std::vector<float> x(size, 3);
  const std::vector<float> w(size, 5);
  std::vector<float> out(size);
  std::vector<opsel_argument> arguments = {
      {x.data(), nullptr}, {w.data(), nullptr}, {out.data(), nullptr}};
  opsel_packed packed;
  if (plan.problem().operands[kW].constant) {
    packed = plan.pack(kW, w.data(), nullptr);
    arguments[kW].packed = &packed;
  }
  std::vector<std::byte> workspace(plan.workspace());
  plan.execute(arguments, workspace.data(), workspace.size(), nullptr);
  if (out != std::vector<float>(size, 15)) throw std::logic_error("the toy's result is wrong");
}

}  // namespace opsel::test
