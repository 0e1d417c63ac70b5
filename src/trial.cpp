#include "src/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <utility>

#include "dnn/core/accelerator.h"
#include "dnn/core/walk.h"
#include "dnn/cpu/resources.h"

namespace opsel::runtime {
namespace {

// The rest is left for the host, and for whatever else starts meanwhile.
constexpr double kUsableShareOfMemory = 0.75;
constexpr double kMostOperations = 1e13;
constexpr std::int64_t kMaxCopies = 4096;
// Emptying an accelerator's cache before each call takes far longer than a short call does.
constexpr std::int64_t kMostColdCalls = 4;
// All ones is a NaN in every floating type.
constexpr int kPoison = 0xff;

bool is_weights(const dnn::Problem& problem, int operand) {
  return problem.role_of(operand).is(dnn::Role::kPackable);
}

std::int64_t mebibytes(double bytes) { return std::llround(std::max(0.0, bytes) / 0x1p20); }

// The room that is left after the operands, which are counted here so that none is made in vain.
double room_for(const dnn::Problem& problem, const dnn::Accelerator* accelerator) {
  double needed = 0;
  for (const dnn::Operand& operand : problem.operands) {
    needed += static_cast<double>(operand.layout.extent().size());
  }
  double memory = dnn::cpu::available_memory();
  if (accelerator != nullptr) memory = std::min(memory, accelerator->available_memory());
  const double room = kUsableShareOfMemory * memory;
  if (needed > room) {
    dnn::fail(OPSEL_OUT_OF_MEMORY, problem.text(), " is too large to try here: it needs ",
              mebibytes(needed), " MiB, and the limit is ", mebibytes(room),
              " MiB, three quarters of the free memory");
  }
  if (problem.op->operations(problem) > kMostOperations) {
    dnn::fail(OPSEL_UNAVAILABLE, problem.text(),
              " is too large to try: the limit is 10^13 operations a call");
  }
  return room - needed;
}

dnn::Buffer host_memory(std::int64_t bytes) {
  return {new std::byte[bytes], [](const std::byte* memory) { delete[] memory; }};
}

std::byte* start_of(const dnn::Problem& problem, dnn::Data data, int operand) {
  return static_cast<std::byte*>(data[operand]) + problem.operands[operand].layout.extent().begin;
}

bool holds_poison(const dnn::Layout& layout, const void* data) {
  if (!is_float(layout.dtype)) return false;
  // No result of finite inputs has all ones in its top two bytes.
  const std::int64_t step = size_of(layout.dtype) / 2;
  const std::uint16_t* tops = static_cast<const std::uint16_t*>(data) + step - 1;
  bool found = false;
  dnn::for_each_offset(layout,
                       [&](std::int64_t offset) { found |= tops[offset * step] == 0xffff; });
  return found;
}

}  // namespace

Trial::Trial(const Context& context, const dnn::Problem& problem, const Setting& setting)
    : context_(context),
      problem_(problem),
      accelerator_(context.device().accelerator()),
      stream_(accelerator_ == nullptr ? nullptr : accelerator_->stream()),
      room_(room_for(problem, accelerator_)),
      data_(make_operands({})),
      expectation_(problem, data_, setting.checked_operations),
      rotation_{accelerator_ == nullptr ? data_ : upload_operands()} {
  if (accelerator_ != nullptr) return;  // It empties its cache itself.
  std::int64_t weight_bytes = 0;
  bool are_packed = true;
  for (int i = 0; i < problem.size(); ++i) {
    if (!is_weights(problem, i)) continue;
    weight_bytes += problem.operands[i].layout.extent().size();
    are_packed = are_packed && problem.operands[i].constant;
  }
  // Several formats each need their copies, and weights that are cold by being large need none.
  constexpr double kShareForCopies = 0.125;
  const auto cold_bytes = static_cast<std::int64_t>(
      std::min(static_cast<double>(setting.cold_bytes), kShareForCopies * room_));
  if (cold_bytes <= weight_bytes || weight_bytes == 0) return;
  copies_ = std::min(dnn::ceil_div(cold_bytes, weight_bytes), kMaxCopies);
  if (!are_packed) claim(static_cast<double>(weight_bytes * (copies_ - 1)));
  while (!are_packed && std::ssize(rotation_) < copies_) rotation_.push_back(make_operands(data_));
}

void Trial::claim(double bytes) {
  if (bytes > room_) {
    dnn::fail(OPSEL_OUT_OF_MEMORY, "trying ", problem_.text(), " needs another ", mebibytes(bytes),
              " MiB, and only ", mebibytes(room_), " MiB may be used");
  }
  room_ -= bytes;
}

// With `shared`, only the weights are new, and they are copies.
std::vector<void*> Trial::make_operands(const std::vector<void*>& shared) {
  std::vector<void*> data = shared;
  data.resize(problem_.size());
  dnn::Random random(1);
  for (int i = 0; i < problem_.size(); ++i) {
    if (!shared.empty() && !is_weights(problem_, i)) continue;
    const dnn::Extent extent = problem_.operands[i].layout.extent();
    buffers_.push_back(accelerator_ == nullptr
                           ? context_.device().allocate(extent.size(), dnn::Device::Use::kData)
                           : host_memory(extent.size()));
    std::byte* start = buffers_.back().get();
    data[i] = start - extent.begin;
    if (!shared.empty()) {
      std::memcpy(start, start_of(problem_, shared, i), extent.size());
    } else if (!problem_.is_output(i)) {
      problem_.op->fill(problem_, i, data[i], random);
    }
  }
  return data;
}

std::vector<void*> Trial::upload_operands() {
  std::vector<void*> data;
  for (int i = 0; i < problem_.size(); ++i) {
    const dnn::Extent extent = problem_.operands[i].layout.extent();
    buffers_.push_back(context_.device().allocate(extent.size(), dnn::Device::Use::kData));
    data.push_back(buffers_.back().get() - extent.begin);
    if (problem_.is_output(i)) continue;
    accelerator_->copy(buffers_.back().get(), start_of(problem_, data_, i), extent.size());
  }
  return data;
}

void Trial::poison(void* memory, std::int64_t bytes) const {
  if (accelerator_ != nullptr) return accelerator_->fill(memory, kPoison, bytes);
  std::memset(memory, kPoison, bytes);
}

const std::vector<Trial::Arguments>& Trial::arguments_for(const Executable& candidate) {
  if (candidate.workspace() > workspace_bytes_) {
    claim(static_cast<double>(candidate.workspace() - workspace_bytes_));
    workspace_.reset();
    workspace_bytes_ = 0;
    workspace_ = context_.device().allocate(candidate.workspace(), dnn::Device::Use::kData);
    workspace_bytes_ = candidate.workspace();
  }
  std::vector<Arguments>& sets = arguments_[candidate.planned().packed_format];
  for (int i = 0; i < problem_.size() && sets.empty(); ++i) {
    if (!problem_.operands[i].constant) continue;
    const dnn::Plan& plan = *candidate.planned().plan;
    claim(
        static_cast<double>(dnn::packing_of(plan, problem_, i, context_.device()).bytes * copies_));
  }
  while (std::ssize(sets) < copies_) {
    const std::vector<void*>& data = rotation_[sets.size() % rotation_.size()];
    Arguments set;
    for (int i = 0; i < problem_.size(); ++i) {
      opsel_argument& argument = set.list.emplace_back(data[i], nullptr);
      if (!problem_.operands[i].constant) continue;
      set.packed.push_back(std::make_unique<opsel_packed>(candidate.pack(i, data[i], stream_)));
      argument.packed = set.packed.back().get();
    }
    sets.push_back(std::move(set));
  }
  return sets;
}

Trial::Outcome Trial::check(const Executable& candidate) {
  arguments_for(candidate);
  for (int i = 0; i < problem_.size(); ++i) {
    if (problem_.is_output(i)) {
      poison(start_of(problem_, rotation_[0], i), problem_.operands[i].layout.extent().size());
    }
  }
  if (workspace_) poison(workspace_.get(), candidate.workspace());
  const double seconds = seconds_per_call(candidate, 1);
  for (int i = 0; i < problem_.size() && accelerator_ != nullptr; ++i) {
    if (!problem_.is_output(i)) continue;
    accelerator_->copy(start_of(problem_, data_, i), start_of(problem_, rotation_[0], i),
                       problem_.operands[i].layout.extent().size());
  }
  return {find_fault(), seconds};
}

std::string Trial::find_fault() const {
  if (std::string mismatch = expectation_.find_mismatch(data_); !mismatch.empty()) return mismatch;
  // A sample would miss a small part that was never written.
  for (int i = 0; i < problem_.size(); ++i) {
    if (problem_.is_output(i) && holds_poison(problem_.operands[i].layout, data_[i])) {
      return dnn::concat("part of ", problem_.name_of(i), " was not written");
    }
  }
  return {};
}

double Trial::seconds_per_call(const Executable& candidate, std::int64_t calls) {
  const std::vector<Arguments>& sets = arguments_for(candidate);
  const auto run = [&] {
    if (++turn_ >= sets.size()) turn_ = 0;
    candidate.execute(sets[turn_].list, workspace_.get(), workspace_bytes_, stream_);
  };
  if (accelerator_ != nullptr) {
    return accelerator_->seconds_per_call(std::min(calls, kMostColdCalls), run);
  }
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t call = 0; call < calls; ++call) run();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(calls);
}

}  // namespace opsel::runtime
