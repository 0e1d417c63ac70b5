#include "src/one_shot.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "dnn/core/accelerator.h"
#include "src/description.h"
#include "src/executable.h"
#include "src/host_device.h"

namespace opsel::runtime {
namespace {

// The bytes of a call's description, as given: quicker to make than a Problem, and as exact.
class Key {
 public:
  void write(const opsel_description& description, const opsel_argument* arguments,
             const opsel_policy* policy) {
    size_ = 0;
    text(description.op);
    number(description.operand_count);
    for (std::size_t i = 0; i < description.operand_count; ++i) {
      const opsel_operand& operand = description.operands[i];
      const opsel_packed* packed = arguments[i].packed;
      text(operand.name);
      number(std::array<char, 4>{static_cast<char>(operand.dtype), static_cast<char>(operand.rank),
                                 operand.strides != nullptr, packed != nullptr});
      for (int dim = 0; dim < operand.rank; ++dim) {
        number(operand.shape[dim]);
        if (operand.strides != nullptr) number(operand.strides[dim]);
      }
      if (packed != nullptr) number(packed->tag);
    }
    number(description.attribute_count);
    for (std::size_t i = 0; i < description.attribute_count; ++i) {
      text(description.attributes[i].name);
      text(description.attributes[i].value);
    }
    if (policy == nullptr) return;
    number(policy->workspace_limit);
    number(policy->strategy);
    number(policy->required_traits);
    text(policy->choice == nullptr ? "" : policy->choice);
  }
  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  char* extend(std::size_t count) {
    if (size_ + count > bytes_.size()) bytes_.resize(2 * (size_ + count));
    return &bytes_[std::exchange(size_, size_ + count)];
  }
  template <class T>
  void number(const T& value) {
    std::memcpy(extend(sizeof value), &value, sizeof value);
  }
  // Names are a few letters long, so a loop beats strlen and memcpy.
  void text(const char* letters) {
    do {
      number(*letters);
    } while (*letters++ != '\0');
  }

  std::vector<char> bytes_;
  std::size_t size_ = 0;
};

// What a thread reuses from call to call.
struct Scratch {
  Key key;
  std::vector<opsel_argument> arguments;
  std::unique_ptr<std::byte[]> workspace;  // NOLINT(modernize-avoid-c-arrays): left uninitialised.
  std::size_t workspace_bytes = 0;
};

// Takes the thread's scratch for one call, since a host's executor may start another within it.
class ScratchLease {
 public:
  ScratchLease() : home_(kept), scratch_(home_ ? std::move(home_) : std::make_unique<Scratch>()) {}
  ScratchLease(const ScratchLease&) = delete;
  ScratchLease& operator=(const ScratchLease&) = delete;
  ~ScratchLease() {
    // One huge call must not pin its workspace for the life of the thread.
    constexpr std::size_t kMaxKeptBytes = 64 << 20;
    if (scratch_->workspace_bytes <= kMaxKeptBytes) home_ = std::move(scratch_);
  }
  Scratch* operator->() const { return scratch_.get(); }

 private:
  static inline thread_local std::unique_ptr<Scratch> kept;
  std::unique_ptr<Scratch>& home_;
  std::unique_ptr<Scratch> scratch_;
};

// While a graph is being recorded nothing may be measured, and the plan may not synchronise.
opsel_policy for_capture(const opsel_policy* given, opsel_strategy default_strategy) {
  opsel_policy policy = given == nullptr ? opsel_policy{} : *given;
  if (Policy::from(given, default_strategy).strategy == OPSEL_STRATEGY_PROFILE) {
    policy.strategy = OPSEL_STRATEGY_CACHED;
  }
  policy.required_traits |= OPSEL_CAPTURE_SAFE;
  return policy;
}

}  // namespace

struct OneShot::Entry {
  std::string key;
  Executable executable;
  std::vector<int> order;  // The caller's position for each of the problem's operands.
};

OneShot::OneShot(Context& context)
    : context_(context),
      accelerator_(context.device().accelerator()),
      has_host_allocator_(has_host_allocator(context.device())) {}

void OneShot::forget() {
  const std::scoped_lock lock(mutex_);
  by_key_.clear();
  entries_.clear();
}

std::shared_ptr<const OneShot::Entry> OneShot::find(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front();
}

std::shared_ptr<const OneShot::Entry> OneShot::add(std::string_view key,
                                                   const opsel_description& description,
                                                   const opsel_argument* arguments,
                                                   const opsel_policy* given_policy) {
  dnn::Description read = read_description(description, context_.device().registry());
  Policy policy = Policy::from(given_policy, context_.strategy());
  policy.packed_format.clear();
  std::vector<int> order(read.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return read.operands[i].role; });
  for (const int i : order) {
    const opsel_packed* packed = arguments[i].packed;
    read.operands[i].constant = packed != nullptr;
    if (packed != nullptr && policy.packed_format.empty()) policy.packed_format = packed->format;
  }
  const dnn::Problem problem(std::move(read));
  if (problem.size() != std::ssize(order)) {
    dnn::reject("the call lacks its output ", problem.name_of(static_cast<int>(order.size())));
  }
  auto entry = std::make_shared<const Entry>(
      Entry{std::string(key), make_executable(context_, problem, policy), std::move(order)});

  const std::scoped_lock lock(mutex_);
  if (by_key_.contains(key)) return entry;
  entries_.push_front(entry);
  by_key_.emplace(entry->key, entries_.begin());
  if (entries_.size() > kMaxPlans) {
    by_key_.erase(entries_.back()->key);
    entries_.pop_back();
  }
  return entry;
}

void OneShot::run(const opsel_description& description, const opsel_argument* arguments,
                  const opsel_policy* policy, void* stream) {
  check_structure(description);
  opsel_policy capture_policy;
  if (accelerator_ != nullptr && accelerator_->is_capturing(stream)) {
    capture_policy = for_capture(policy, context_.strategy());
    policy = &capture_policy;
  }
  const ScratchLease scratch;
  scratch->key.write(description, arguments, policy);
  std::shared_ptr<const Entry> entry = find(scratch->key.view());
  if (!entry) entry = add(scratch->key.view(), description, arguments, policy);

  scratch->arguments.resize(entry->order.size());
  std::ranges::transform(entry->order, scratch->arguments.begin(),
                         [&](int position) { return arguments[position]; });
  const auto needed = static_cast<std::size_t>(entry->executable.workspace());
  if (needed > 0 && (accelerator_ != nullptr || has_host_allocator_)) {
    const std::int64_t bytes = entry->executable.workspace();
    const dnn::Buffer workspace = has_host_allocator_
                                      ? context_.device().allocate(bytes, dnn::Device::Use::kData)
                                      : accelerator_->borrow(bytes, stream);
    return entry->executable.execute(scratch->arguments, workspace.get(), needed, stream);
  }
  if (needed > scratch->workspace_bytes) {
    scratch->workspace = std::make_unique_for_overwrite<std::byte[]>(needed);  // NOLINT(*-c-arrays)
    scratch->workspace_bytes = needed;
  }
  entry->executable.execute(scratch->arguments, scratch->workspace.get(), scratch->workspace_bytes,
                            stream);
}

}  // namespace opsel::runtime
