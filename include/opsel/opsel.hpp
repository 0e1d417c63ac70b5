// The C++17 interface of opsel: owning handles and exceptions over opsel.h, which documents the
// calls. Handles are cheap to copy, and copies share one object.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "opsel/convert.h"
#include "opsel/opsel.h"

namespace opsel {

using ContextOptions = opsel_context_options;
using Policy = opsel_policy;
using SurveyOptions = opsel_survey_options;
using Candidate = opsel_candidate;

class Error : public std::runtime_error {
 public:
  Error(opsel_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  opsel_status status() const { return status_; }

 private:
  opsel_status status_;
};

inline void check(opsel_status status) {
  if (status != OPSEL_OK) throw Error(status, opsel_last_error());
}

// A borrowed array. One made from a braced list lives until the end of the full expression.
template <class T>
class List {
 public:
  List() = default;
  List(const T* items, std::size_t size) : items_(items), size_(size) {}
  List(std::initializer_list<T> items) : List(items.begin(), items.size()) {}
  List(const std::vector<T>& items) : List(items.data(), items.size()) {}
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  std::size_t size() const { return size_; }
  const T& operator[](std::size_t index) const { return items_[index]; }

 private:
  const T* items_ = nullptr;
  std::size_t size_ = 0;
};

namespace detail {

template <class T>
class Handle {
 public:
  T* get() const { return handle_.get(); }

 protected:
  template <class Create, class... Arguments>
  Handle(void (*destroy)(T*), Create create, Arguments... arguments) {
    T* created = nullptr;
    check(create(arguments..., &created));
    handle_.reset(created, destroy);
  }

 private:
  std::shared_ptr<T> handle_;
};

template <class Get, class... Owner>
auto list(Get get, Owner... owner) {
  std::size_t count = 0;
  const auto* items = get(owner..., &count);
  return List(items, count);
}

}  // namespace detail

// Constant weights in the form that a plan reads. Plan::pack makes them.
class Packed : public detail::Handle<opsel_packed> {
 public:
  const char* format() const { return opsel_packed_format(get()); }
  std::size_t bytes() const { return opsel_packed_bytes(get()); }

 private:
  friend class Plan;
  using Handle::Handle;
};

// A pointer to data, or packed weights.
struct Argument : opsel_argument {
  Argument(const void* pointer = nullptr) : opsel_argument{pointer, nullptr} {}
  Argument(const Packed& weights) : opsel_argument{nullptr, weights.get()} {}
};

// A named operand. Only Context::run and Context::pack look at its data.
class Tensor {
 public:
  Tensor(const char* name, opsel_dtype dtype, List<std::int64_t> shape, Argument data = {})
      : name_(name), dtype_(dtype), rank_(static_cast<std::int32_t>(shape.size())), data_(data) {
    fill(shape_, shape);
  }
  // An output of this type, whose shape is inferred.
  Tensor(const char* name, opsel_dtype dtype) : name_(name), dtype_(dtype) {}

  Tensor& strides(List<std::int64_t> strides) {
    if (strides.size() != static_cast<std::size_t>(rank_)) refuse("needs a stride for each size");
    fill(strides_, strides);
    strided_ = true;
    return *this;
  }
  // Stored with its last two dimensions swapped, as the weights of a linear layer are.
  Tensor& transposed() {
    if (rank_ < 2) refuse("needs two dimensions to be transposed");
    std::int64_t stride = 1;
    for (std::int32_t i = rank_ - 1; i >= 0; --i) {
      const std::int32_t dim = i < rank_ - 2 ? i : 2 * rank_ - 3 - i;
      strides_[dim] = stride;
      if (__builtin_mul_overflow(stride, shape_[dim], &stride)) refuse("is too large");
    }
    strided_ = true;
    return *this;
  }
  Tensor& constant() {
    flags_ |= OPSEL_CONSTANT;
    return *this;
  }

  opsel_operand operand() const {
    return {name_, dtype_, rank_, shape_.data(), strided_ ? strides_.data() : nullptr, flags_};
  }
  opsel_argument argument() const { return {data_.data, data_.packed}; }

 private:
  using Dims = std::array<std::int64_t, OPSEL_MAX_RANK>;

  [[noreturn]] void refuse(const char* cause) const {
    throw Error(OPSEL_INVALID_ARGUMENT, std::string("operand ") + name_ + " " + cause);
  }
  void fill(Dims& dims, List<std::int64_t> values) const {
    if (values.size() > dims.size()) refuse("has more than 8 dimensions");
    for (std::size_t i = 0; i < values.size(); ++i) dims[i] = values[i];
  }

  const char* name_;
  opsel_dtype dtype_;
  std::int32_t rank_ = OPSEL_INFER_SHAPE;
  Dims shape_{};
  Dims strides_{};
  bool strided_ = false;
  std::uint32_t flags_ = 0;
  Argument data_;
};

// {"alpha", 0.5}, {"activation", "gelu"}, {"ceil_mode", true} or {"kernel", {3, 3}}.
class Attribute {
 public:
  Attribute(const char* name, std::string value) : name_(name), value_(std::move(value)) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Attribute(const char* name, T value) : name_(name) {
    append(+value);
  }
  Attribute(const char* name, std::initializer_list<std::int64_t> values)
      : Attribute(name, List<std::int64_t>(values)) {}
  Attribute(const char* name, List<std::int64_t> values) : name_(name) {
    for (const std::int64_t value : values) {
      if (!value_.empty()) value_ += 'x';
      append(value);
    }
  }
  opsel_attribute attribute() const { return {name_, value_.c_str()}; }

 private:
  template <class T>
  void append(T number) {
    std::array<char, 48> text;
    value_.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr);
  }

  const char* name_;
  std::string value_;
};

namespace detail {

// The C form of a list. Short ones stay off the heap, for the sake of one-shot calls.
template <class T>
class Lowered {
 public:
  template <class From>
  Lowered(List<From> items, T (From::*lower)() const) {
    if (items.size() > few_.size()) many_.resize(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) data()[i] = (items[i].*lower)();
  }
  T* data() { return many_.empty() ? few_.data() : many_.data(); }

 private:
  std::array<T, 8> few_;
  std::vector<T> many_;
};

class Description {
 public:
  Description(const char* op, List<Tensor> tensors, List<Attribute> attributes)
      : operands_(tensors, &Tensor::operand),
        attributes_(attributes, &Attribute::attribute),
        lowered_{op, operands_.data(), tensors.size(), attributes_.data(), attributes.size()} {}
  Description(const Description&) = delete;
  const opsel_description* get() const { return &lowered_; }

 private:
  Lowered<opsel_operand> operands_;
  Lowered<opsel_attribute> attributes_;
  opsel_description lowered_;
};

}  // namespace detail

inline List<opsel_property> operators() { return detail::list(opsel_operators); }

class Problem : public detail::Handle<opsel_problem> {
 public:
  Problem(const char* text) : Handle(opsel_problem_destroy, opsel_problem_parse, text) {}
  Problem(const std::string& text) : Problem(text.c_str()) {}
  Problem(const char* op, List<Tensor> tensors, List<Attribute> attributes = {})
      : Handle(opsel_problem_destroy, opsel_problem_create,
               detail::Description(op, tensors, attributes).get()) {}

  const char* text() const { return opsel_problem_text(get()); }
  const char* key() const { return opsel_problem_key(get()); }
  double operations() const { return opsel_problem_operations(get()); }
  double bytes() const { return opsel_problem_bytes(get()); }
  List<opsel_operand> operands() const { return detail::list(opsel_problem_operands, get()); }
  // The position of the first operand with this name.
  std::size_t index(std::string_view name) const {
    const List<opsel_operand> all = operands();
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (name == all[i].name) return i;
    }
    throw Error(OPSEL_INVALID_ARGUMENT, "the problem has no operand " + std::string(name));
  }
  const opsel_operand& operand(std::string_view name) const { return operands()[index(name)]; }
};

class Report : public detail::Handle<const opsel_report> {
 public:
  // Adopts the report that a C call returns through its last parameter.
  template <class Create, class... Arguments>
  static Report from(Create create, Arguments... arguments) {
    return {opsel_report_destroy, create, arguments...};
  }
  const opsel_report* operator->() const { return get(); }
  const Candidate* begin() const { return get()->candidates; }
  const Candidate* end() const { return begin() + get()->candidate_count; }

 private:
  using Handle::Handle;
};

class Plan : public detail::Handle<opsel_plan> {
 public:
  const char* choice() const { return opsel_plan_choice(get()); }
  opsel_source source() const { return opsel_plan_source(get()); }
  std::uint32_t traits() const { return opsel_plan_traits(get()); }
  std::size_t workspace() const { return opsel_plan_workspace(get()); }
  const Problem& problem() const { return problem_; }

  Packed pack(std::size_t index, const void* data, void* stream = nullptr) const {
    return {opsel_packed_destroy, opsel_plan_pack, get(), index, data, stream};
  }
  Packed pack(std::string_view name, const void* data, void* stream = nullptr) const {
    return pack(problem_.index(name), data, stream);
  }

  void execute(List<Argument> arguments, void* workspace, std::size_t workspace_bytes,
               void* stream = nullptr) const {
    check(opsel_plan_execute(get(), arguments.begin(), arguments.size(), workspace, workspace_bytes,
                             stream));
  }
  // On the CPU: grows `workspace` as needed, so that one vector can serve many plans.
  void execute(List<Argument> arguments, std::vector<std::byte>& workspace) const {
    if (const std::size_t needed = this->workspace(); workspace.size() < needed) {
      workspace.resize(needed);
    }
    execute(arguments, workspace.data(), workspace.size());
  }

 private:
  friend class Context;
  Plan(opsel_context* context, const Problem& problem, const Policy& policy)
      : Handle(opsel_plan_destroy, opsel_plan_create, context, problem.get(), &policy),
        problem_(problem) {}

  Problem problem_;
};

class Context : public detail::Handle<opsel_context> {
 public:
  explicit Context(const ContextOptions& options = {})
      : Handle(opsel_context_destroy, opsel_context_create, &options) {}
  // Adopts the context that a C call returns through its last parameter.
  template <class Create, class... Arguments>
  static Context from(Create create, Arguments... arguments) {
    return {opsel_context_destroy, create, arguments...};
  }

  List<opsel_property> properties() const { return detail::list(opsel_context_properties, get()); }
  Plan plan(const Problem& problem, const Policy& policy = {}) const {
    return {get(), problem, policy};
  }
  Report survey(const Problem& problem, const Policy& policy = {},
                const SurveyOptions& options = {}) const {
    return Report::from(opsel_survey, get(), problem.get(), &policy, &options);
  }
  void run(const char* op, List<Tensor> tensors, List<Attribute> attributes = {},
           const Policy& policy = {}, void* stream = nullptr) const {
    detail::Lowered<opsel_argument> arguments(tensors, &Tensor::argument);
    check(opsel_run(get(), detail::Description(op, tensors, attributes).get(), arguments.data(),
                    &policy, stream));
  }
  // Packs the data of the tensor that is marked constant, in the format that suits this problem.
  // `run` then takes the copy in problems of any size.
  Packed pack(const char* op, List<Tensor> tensors, List<Attribute> attributes = {},
              const Policy& policy = {}, void* stream = nullptr) const {
    const auto is_constant = [](const Tensor& t) {
      return (t.operand().flags & OPSEL_CONSTANT) != 0;
    };
    if (std::count_if(tensors.begin(), tensors.end(), is_constant) != 1) {
      throw Error(OPSEL_INVALID_ARGUMENT,
                  "exactly one tensor must be marked constant to be packed");
    }
    const auto weights = std::find_if(tensors.begin(), tensors.end(), is_constant);
    const std::string_view name = weights->operand().name;
    // A repeated role keeps its tensors in the caller's order.
    const auto earlier = std::count_if(tensors.begin(), weights,
                                       [&](const Tensor& t) { return name == t.operand().name; });
    const Problem problem(op, tensors, attributes);
    return plan(problem, policy)
        .pack(problem.index(name) + earlier, weights->argument().data, stream);
  }
  void convert(opsel_dtype from_type, const void* from, opsel_dtype to_type, void* to,
               std::size_t count, void* stream = nullptr) const {
    check(opsel_convert(get(), from_type, from, to_type, to, count, stream));
  }
  void save_cache(const char* path = nullptr) const {
    check(opsel_context_save_cache(get(), path));
  }

 private:
  using Handle::Handle;
};

}  // namespace opsel
