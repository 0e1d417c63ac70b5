#include "src/executable.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <utility>

#include "dnn/core/overlap.h"
#include "src/chooser.h"

namespace opsel::runtime {
namespace {

// Up to this many operands, a call allocates nothing.
constexpr std::size_t kFewOperands = 8;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// An array for one call: on the stack when short, else in a vector that its thread keeps.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::size_t size) : size_(size) {
    if (size <= kFewOperands) return;
    // Taken, not borrowed, since a host's executor may start another call on this thread.
    many_ = std::move(kept);
    many_.resize(std::max(size, many_.size()));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (!many_.empty()) kept = std::move(many_);
  }
  std::span<T> get() { return {many_.empty() ? few_.data() : many_.data(), size_}; }

 private:
  static inline thread_local std::vector<T> kept;
  std::array<T, kFewOperands> few_;
  std::vector<T> many_;
  std::size_t size_;
};

// An empty problem never runs, but its plan may pack weights for others. So it is planned with a
// batch of one, and they get a format that fast algorithms read.
dnn::Problem planned_form(const dnn::Problem& problem) {
  if (!problem.is_empty() || std::ranges::none_of(problem.operands, &dnn::Operand::constant)) {
    return problem.canonical();
  }
  dnn::Description filled = problem;
  for (dnn::Operand& operand : filled.operands) {
    if (operand.constant || operand.layout.elements() > 0) continue;
    std::ranges::replace(operand.layout.shape, 0, 1);
    operand.layout = dnn::Layout::dense(operand.layout.dtype, operand.layout.shape);
    operand.given = dnn::Operand::Given::kLayout;
  }
  try {
    return dnn::Problem(std::move(filled)).canonical();
  } catch (const dnn::Error&) {
    return problem.canonical();  // The weights are empty themselves.
  }
}

}  // namespace

Executable::Executable(const Context& context, const dnn::Problem& problem,
                       const dnn::Problem& canonical, Planned planned)
    : context_(context),
      problem_(problem),
      planned_(std::move(planned)),
      rules_(problem.size()),
      packings_(problem.size()),
      is_empty_(problem.is_empty()),
      is_data_on_host_(context.device().accelerator() == nullptr) {
  for (int i = 0; i < problem.size(); ++i) {
    const dnn::Layout& layout = problem.operands[i].layout;
    if (!problem.is_output(i)) ++first_output_;
    if (problem.operands[i].constant) {
      const dnn::Packing& packing =
          packings_[i].emplace(dnn::packing_of(*planned_.plan, canonical, i, context.device()));
      rules_[i] = {.extent = {}, .tag = label(i).tag, .origin = packing.origin};
    } else if (problem.op->reads(problem, i) && layout.elements() > 0) {
      const std::int64_t alignment = size_of(layout.dtype) / (is_complex(layout.dtype) ? 2 : 1);
      rules_[i] = {layout.extent(), static_cast<std::uintptr_t>(alignment - 1)};
    }
  }
}

void Executable::record_calls() {
  if (Recorder* recorder = context_.recorder()) tally_ = recorder->tally_for(problem_.text());
}

opsel_packed Executable::label(int operand) const {
  const dnn::Layout& layout = problem_.operands[operand].layout;
  const dnn::Packing& packing = packings_[operand].value();
  opsel_packed packed{
      {}, packing.bytes, packing.format, dnn::concat(layout.dtype, ":", layout.shape)};
  if (const dnn::Dims distinct = layout.without_broadcast().shape; distinct != layout.shape) {
    packed.weights += dnn::concat(" broadcast from ", distinct);
  }
  const std::hash<std::string> hash;
  packed.tag = (hash(packed.format) * 31 + hash(packed.weights) + packed.bytes * 2) | 1;
  return packed;
}

opsel_packed Executable::pack(std::size_t operand, const void* data, void* stream) const {
  if (operand >= packings_.size()) dnn::reject("the problem has no operand ", operand);
  const auto index = static_cast<int>(operand);
  const std::optional<dnn::Packing>& packing = packings_[operand];
  if (!packing) dnn::reject("operand ", problem_.name_of(index), " is not constant");
  opsel_packed packed = label(index);
  packed.buffer = context_.device().allocate(packed.bytes, dnn::Device::Use::kWeights);
  if (problem_.operands[index].layout.elements() == 0) return packed;
  if (data == nullptr) dnn::reject("operand ", problem_.name_of(index), " is null");
  const std::array<void*, 2> pointers = {const_cast<void*>(data), packed.buffer.get()};
  packing->pack({pointers, nullptr, context_.executor(), stream});
  return packed;
}

void Executable::refuse(int operand, const opsel_argument& argument) const {
  const std::string name = "operand " + problem_.name_of(operand);
  if (rules_[operand].tag == 0) {
    if (argument.packed != nullptr) dnn::reject(name, " is packed, but not marked as constant");
    dnn::reject(name, argument.data == nullptr ? " is null" : " is not aligned for its type");
  }
  if (argument.packed == nullptr) dnn::reject(name, " is constant, so it must be passed packed");
  const opsel_packed wanted = label(operand);
  if (argument.packed->weights != wanted.weights) {
    dnn::reject(name, " was packed from ", argument.packed->weights, ", not ", wanted.weights);
  }
  dnn::reject(name, " is packed as ", argument.packed->format, ", but the plan reads ",
              wanted.format, "; make the plan with the weights' format in its policy");
}

// For two spans that meet. The workspace comes after the last operand.
void Executable::check_pair(int a, int b, dnn::Data data) const {
  if (a > b) std::swap(a, b);
  if (b < first_output_) return;
  if (b == problem_.size()) dnn::reject("operand ", problem_.name_of(a), " overlaps the workspace");
  const dnn::Layout& first = problem_.operands[a].layout;
  const dnn::Layout& second = problem_.operands[b].layout;
  const auto distance = static_cast<std::int64_t>(address_of(data[b]) - address_of(data[a]));
  const bool may_be_output = b == first_output_ && problem_.role_of(a).is(dnn::Role::kInPlace);
  if (may_be_output && distance == 0 && first.dtype == second.dtype &&
      first.broadcast_to(second.shape).has_strides_of(second)) {
    return;
  }
  if (dnn::overlaps(first, second, distance)) {
    dnn::reject("operand ", problem_.name_of(b), " overlaps ", problem_.name_of(a),
                may_be_output ? ", but not element for element" : "");
  }
}

void Executable::check_overlaps(std::span<Span> spans, dnn::Data data) const {
  if (spans.size() <= kFewOperands) {
    for (std::size_t b = 0; b < spans.size(); ++b) {
      if (spans[b].operand < first_output_) continue;
      for (const Span& a : spans.first(b)) {
        if (a.begin < spans[b].end && spans[b].begin < a.end) {
          check_pair(a.operand, spans[b].operand, data);
        }
      }
    }
    return;
  }
  // Long lists sort what is written, and look each span up in it.
  const auto is_input = [&](const Span& span) { return span.operand < first_output_; };
  const std::span written(std::ranges::partition_point(spans, is_input), spans.end());
  if (!std::ranges::is_sorted(written, {}, &Span::begin)) {
    std::ranges::sort(written, {}, &Span::begin);
  }
  for (auto a = written.begin(), apart = a; a != written.end(); ++a) {
    if (a == apart) apart += count_column_slices({a, written.end()});
    for (auto b = apart; b != written.end() && b->begin < a->end; ++b) {
      check_pair(a->operand, b->operand, data);
    }
  }
  // With each end raised to the furthest so far, the ends are in order too.
  for (std::size_t i = 1; i < written.size(); ++i) {
    written[i].end = std::max(written[i].end, written[i - 1].end);
  }
  auto next = written.begin();  // The first that ends after the input begins.
  for (const Span& input : spans.first(spans.size() - written.size())) {
    // Lists mostly ascend in memory, so it is usually the same one as before, or the one after.
    if (next != written.end() && next->end <= input.begin) ++next;
    if ((next != written.end() && next->end <= input.begin) ||
        (next != written.begin() && std::prev(next)->end > input.begin)) {
      next = std::ranges::upper_bound(written, input.begin, {}, &Span::end);
    }
    for (auto b = next; b != written.end() && b->begin < input.end; ++b) {
      check_pair(input.operand, b->operand, data);
    }
  }
}

// How many of these sorted spans, from the first on, lie side by side in one matrix's rows. Their
// spans meet, so each pair would otherwise be searched.
std::ptrdiff_t Executable::count_column_slices(std::span<const Span> spans) const {
  std::ptrdiff_t count = 0;
  std::uintptr_t free = spans[0].begin;
  for (; count < std::ssize(spans) && spans[count].operand < problem_.size(); ++count) {
    const dnn::Layout& slice = problem_.operands[spans[count].operand].layout;
    const dnn::Layout& first = problem_.operands[spans[0].operand].layout;
    if (slice.rank() != 2 || slice.strides[1] != 1 || slice.strides[0] <= 0 ||
        slice.dtype != first.dtype || slice.strides[0] != first.strides[0] ||
        spans[count].begin < free) {
      break;
    }
    free = spans[count].begin + slice.shape[1] * size_of(slice.dtype);
    if (free > spans[0].begin + slice.strides[0] * size_of(slice.dtype)) break;
  }
  return std::max<std::ptrdiff_t>(count, 1);
}

void Executable::execute(std::span<const opsel_argument> arguments, void* workspace,
                         std::size_t workspace_bytes, void* stream) const {
  const int count = problem_.size();
  if (std::ssize(arguments) != count) {
    dnn::reject("the plan takes ", count, " arguments, not ", arguments.size());
  }
  if (is_empty_) return;
  const auto needed = static_cast<std::size_t>(this->workspace());
  if (workspace == nullptr) workspace_bytes = 0;
  if (workspace_bytes < needed) {
    dnn::reject("the workspace has ", workspace_bytes, " bytes, but the plan needs ", needed);
  }

  Scratch<void*> pointers(count);
  Scratch<Span> scratch_spans(count + 1);
  const std::span<void*> data = pointers.get();
  const std::span<Span> spans = scratch_spans.get();
  std::size_t touched = 0;
  for (int i = 0; i < count; ++i) {
    const Rule& rule = rules_[i];
    const opsel_argument& argument = arguments[i];
    if ((argument.packed == nullptr ? 0 : argument.packed->tag) != rule.tag) refuse(i, argument);
    void* const pointer = rule.tag != 0 ? argument.packed->buffer.get() + rule.origin
                                        : const_cast<void*>(argument.data);
    // A long list is kept from call to call, and writing it would evict it from the workers'
    // caches.
    if (data.size() <= kFewOperands || data[i] != pointer) data[i] = pointer;
    if (rule.extent.size() == 0) continue;
    const std::uintptr_t address = address_of(argument.data);
    if (address == 0 || (address & rule.misalignment) != 0) refuse(i, argument);
    spans[touched++] = {address + rule.extent.begin, address + rule.extent.end, i};
  }
  if (needed > 0) spans[touched++] = {address_of(workspace), address_of(workspace) + needed, count};
  check_overlaps(spans.first(touched), data);
  if (is_data_on_host_) {
    problem_.op->check_data(problem_, data, context_.device().machine(), context_.executor());
  }

  if (tally_) tally_->count(problem_, data);
  const std::size_t padding = needed == 0 ? 0 : -address_of(workspace) % dnn::kWorkspaceAlignment;
  planned_.plan->exec(
      {data, static_cast<std::byte*>(workspace) + padding, context_.executor(), stream});
}

Executable make_executable(Context& context, const dnn::Problem& problem, const Policy& policy) {
  const dnn::Problem canonical = planned_form(problem);
  Executable executable(context, problem, canonical, choose(context, canonical, policy));
  executable.record_calls();
  return executable;
}

}  // namespace opsel::runtime
