#include "src/host_algorithm.h"

#include <string>
#include <string_view>
#include <vector>

#include "src/description.h"

namespace opsel::runtime {
namespace {

constexpr int kMostVariants = 64;
constexpr std::size_t kLongestName = 64;
constexpr std::size_t kMostBytes = std::size_t{1} << 48;
constexpr dnn::Traits kAllTraits = dnn::kReproducible | OPSEL_CAPTURE_SAFE | OPSEL_NAIVE;

// Names and revisions go into choices and caches, where other letters have meanings.
std::string checked_word(const char* text, std::string_view what, std::string_view marks) {
  const std::string letters = dnn::concat("abcdefghijklmnopqrstuvwxyz0123456789", marks);
  const std::string_view word = text == nullptr ? "" : text;
  if (word.empty() || word.size() > kLongestName || word.find_first_not_of(letters) != word.npos) {
    dnn::reject("an algorithm's ", what, " must be 1 to ", kLongestName,
                " small letters, digits or any of '", marks, "', not ", dnn::quote(word));
  }
  return std::string(word);
}

// A problem in the host's terms.
class View {
 public:
  explicit View(const dnn::Problem& problem) : operands_(operands_of(problem)) {
    values_.reserve(problem.attributes.size());
    for (std::size_t i = 0; i < problem.attributes.size(); ++i) {
      const dnn::AttributeSpec& spec = problem.op->attributes()[i];
      if (problem.attributes[i] == spec.fallback) continue;
      values_.push_back(spec.format(problem.attributes[i]));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): named by literals.
      attributes_.push_back({spec.name.data(), values_.back().c_str()});
    }
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
    description_ = {problem.op->name().data(), operands_.data(), operands_.size(),
                    attributes_.data(), attributes_.size()};
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  const opsel_description* get() const { return &description_; }

 private:
  std::vector<opsel_operand> operands_;
  std::vector<std::string> values_;
  std::vector<opsel_attribute> attributes_;
  opsel_description description_{};
};

opsel_call lower(const dnn::Call& call) {
  const auto run = [](void* executor, std::int32_t count, opsel_task task, void* closure) {
    if (count == 1) return task(closure, 0);
    if (count > 1) static_cast<dnn::Executor*>(executor)->run(count, task, closure);
  };
  return {call.data.data(), call.workspace, {run, &call.executor}};
}

class HostPlan final : public dnn::Plan {
 public:
  HostPlan(const dnn::Algorithm& algorithm, const opsel_kernel& kernel)
      : algorithm_(algorithm), kernel_(kernel) {}
  HostPlan(const HostPlan&) = delete;
  HostPlan& operator=(const HostPlan&) = delete;
  ~HostPlan() override {
    if (kernel_.destroy != nullptr) kernel_.destroy(kernel_.state);
  }

  // The workspace is the plan's only slot, so it starts where the call's does.
  void exec(const dnn::Call& call) const override {
    const opsel_call lowered = lower(call);
    check(kernel_.execute(kernel_.state, &lowered));
  }

  std::optional<dnn::Packing> packing(int operand) const override {
    if (kernel_.pack == nullptr) return std::nullopt;
    const std::size_t bytes = kernel_.packed_bytes(kernel_.state, operand);
    if (bytes > kMostBytes) check("its packed weights are too large");
    return dnn::Packing{dnn::concat("host/", algorithm_.name(), "/", algorithm_.revision()),
                        static_cast<std::int64_t>(bytes), [this, operand](const dnn::Call& call) {
                          const opsel_call lowered = lower(call);
                          check(kernel_.pack(kernel_.state, operand, &lowered));
                        }};
  }

  // As unavailable, so that planning and tuning go on with its rivals.
  void check(const char* cause) const {
    if (cause != nullptr) dnn::fail(OPSEL_UNAVAILABLE, algorithm_.name(), " failed: ", cause);
  }

 private:
  const dnn::Algorithm& algorithm_;
  opsel_kernel kernel_;
};

// A base, so that the name is there before the Algorithm that views it.
struct OwnedName {
  std::string text;
};

class HostAlgorithm final : private OwnedName, public dnn::Algorithm {
 public:
  explicit HostAlgorithm(const opsel_algorithm& given)
      : OwnedName{checked_word(given.name, "name", "_")},
        Algorithm({text, checked_word(given.revision, "revision", "_.-"), given.traits}),
        given_(given) {
    if (given.refusal == nullptr || given.build == nullptr) {
      dnn::reject("algorithm ", name(), " needs both a refusal and a build function");
    }
    if ((given.traits & ~kAllTraits) != 0) dnn::reject("algorithm ", name(), " has unknown traits");
    if (given.variants < 0 || given.variants > kMostVariants) {
      dnn::reject("algorithm ", name(), " may have up to ", kMostVariants, " variants, not ",
                  given.variants);
    }
  }

  dnn::Availability is_available(const dnn::Problem& problem,
                                 const dnn::Machine& /*machine*/) const override {
    if (problem.is_empty()) return "there is nothing to compute";
    const char* reason = given_.refusal(given_.user, View(problem).get());
    if (reason == nullptr) return dnn::kAvailable;
    return *reason == '\0' ? "it gives no reason" : reason;
  }

  bool is_preferred(const dnn::Problem& /*problem*/,
                    const dnn::Machine& /*machine*/) const override {
    return given_.preferred != 0;
  }

  std::vector<dnn::Config> configs(const dnn::Problem& /*problem*/,
                                   const dnn::Machine& /*machine*/) const override {
    if (given_.variants <= 1) return {dnn::Config()};
    std::vector<dnn::Config> configs(given_.variants);
    for (int i = 0; i < given_.variants; ++i) configs[i].add("variant", i);
    return configs;
  }

  dnn::PlanPtr build(const dnn::Problem& problem, const dnn::Config& config,
                     dnn::Builder& builder) const override {
    const auto variant = static_cast<std::int32_t>(given_.variants <= 1 ? 0 : config["variant"]);
    opsel_kernel kernel{};
    if (const char* cause = given_.build(given_.user, View(problem).get(), variant,
                                         builder.machine().threads, &kernel)) {
      dnn::fail(OPSEL_UNAVAILABLE, "it could not be built: ", cause);
    }
    auto plan = std::make_unique<HostPlan>(*this, kernel);
    if (kernel.execute == nullptr) plan->check("its kernel has no execute function");
    if ((kernel.pack == nullptr) != (kernel.packed_bytes == nullptr)) {
      plan->check("its kernel needs both pack and packed_bytes, or neither");
    }
    if (kernel.workspace > kMostBytes) plan->check("its workspace is too large");
    builder.reserve(static_cast<std::int64_t>(kernel.workspace));
    // Asked now, while a failure is still a refusal.
    for (int i = 0; i < problem.size(); ++i) {
      if (problem.operands[i].constant) plan->packing(i);
    }
    return plan;
  }

 private:
  opsel_algorithm given_;  // Its strings are not ours to read any more.
};

}  // namespace

std::unique_ptr<const dnn::Algorithm> make_host_algorithm(const opsel_algorithm& given) {
  return std::make_unique<HostAlgorithm>(given);
}

}  // namespace opsel::runtime
