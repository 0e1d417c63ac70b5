#include "python/native/call.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "python/native/session.h"

namespace opsel::python {
namespace {

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

std::optional<opsel_dtype> dtype_named(nb::handle dtype) {
  if (dtype.is_none()) return std::nullopt;
  static nb::handle find;
  if (!find) find = helper("dtype_number").release();
  return static_cast<opsel_dtype>(nb::cast<int>(find(dtype)));
}

[[noreturn]] void refuse_attribute(const char* name, nb::handle value) {
  throw nb::type_error((std::string(name) + " cannot be " + nb::repr(value).c_str()).c_str());
}

Attribute read_attribute(const char* name, nb::handle value) {
  if (PyUnicode_Check(value.ptr())) return {name, std::string(text_of(value))};
  if (is_list(value)) {
    const std::size_t count = nb::len(value);
    Dims values;
    if (count == 0 || count > values.size()) {
      throw nb::value_error((std::string(name) + " needs from 1 to 8 values").c_str());
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (!nb::try_cast(value[i], values[i])) refuse_attribute(name, value);
    }
    return {name, List<std::int64_t>(values.data(), count)};
  }
  if (std::int64_t integer = 0; nb::try_cast(value, integer, false)) return {name, integer};
  if (PyBool_Check(value.ptr())) return {name, value.is(Py_True)};
  double real = 0;
  if (!nb::try_cast(value, real)) refuse_attribute(name, value);
  // Whole numbers of other types, such as NumPy's, must not be spelt with an exponent.
  constexpr double kLargestExact = 0x1p53;
  const bool is_whole = std::abs(real) <= kLargestExact && real == std::trunc(real);
  return is_whole ? Attribute(name, static_cast<std::int64_t>(real)) : Attribute(name, real);
}

void write_key(const opsel_description& description, std::string& key) {
  const auto text = [&](const char* letters) { key.append(letters).push_back('\0'); };
  const auto numbers = [&](const std::int64_t* values, int count) {
    key.append(reinterpret_cast<const char*>(values), std::max(count, 0) * sizeof *values);
  };
  key.clear();
  text(description.op);
  for (const opsel_operand& operand : List(description.operands, description.operand_count)) {
    text(operand.name);
    key.push_back(static_cast<char>(operand.dtype));
    key.push_back(static_cast<char>(operand.rank));
    numbers(operand.shape, operand.rank);
    numbers(operand.strides, operand.rank);
  }
  for (const opsel_attribute& each : List(description.attributes, description.attribute_count)) {
    text(each.name);
    text(each.value);
  }
}

// Inferring outputs costs more than a small operator, so recent problems are kept.
SharedProblem problem_of(const opsel_description& description) {
  constexpr std::size_t kMaxKeptOperands = 1 << 14;
  static std::unordered_map<std::string, SharedProblem> kept;
  static std::size_t kept_operands = 0;
  static std::string key;
  write_key(description, key);
  if (const auto found = kept.find(key); found != kept.end()) return found->second;

  opsel_problem* problem = nullptr;
  check(opsel_problem_create(&description, &problem));
  if (kept_operands > kMaxKeptOperands) {
    kept.clear();
    kept_operands = 0;
  }
  kept_operands += description.operand_count;
  return kept[key] = SharedProblem(problem, opsel_problem_destroy);
}

void* stream_of(const Array& array) {
  return array.device.device_type == kDLCUDA ? array.library->stream(array) : nullptr;
}

}  // namespace

const char* text_of(nb::handle text) {
  const char* letters = PyUnicode_AsUTF8(text.ptr());
  if (letters == nullptr) throw nb::python_error();
  return letters;
}

Call::Call(const char* op, const nb::dict& inputs, const nb::dict& attributes, bool takes_lists)
    : op_(op), takes_lists_(takes_lists) {
  arrays_.reserve(inputs.size() + 1);
  for (const auto [name, value] : inputs) {
    if (value.is_none()) continue;
    if (!takes_lists) {
      add_input(text_of(name), value);
    } else if (is_list(value)) {
      for (const nb::handle each : value) add_input(text_of(name), each);
    } else {
      Array(text_of(name), value).refuse_type("must be a list of arrays");
    }
  }
  if (arrays_.empty()) throw nb::type_error("the first operand must be an array, not None");
  if (arrays_[0].library == nullptr) arrays_[0].refuse_type("cannot be packed");

  attributes_.reserve(attributes.size());
  lowered_attributes_.reserve(attributes.size());
  for (const auto [name, value] : attributes) {
    if (value.is_none()) continue;
    attributes_.push_back(read_attribute(text_of(name), value));
    lowered_attributes_.push_back(attributes_.back().attribute());
  }
}

void Call::add_input(const char* name, nb::handle object) {
  static const nb::handle packed_type = nb::type<PackedArray>();
  if (!object.type().is(packed_type)) return view(arrays_.emplace_back(name, object));
  Array& array = arrays_.emplace_back(nb::cast<const PackedArray&>(object).source);
  array.name = name;
  array.object = nb::borrow(object);
}

opsel_description Call::describe() {
  lowered_operands_.clear();
  lowered_operands_.reserve(arrays_.capacity());
  for (const Array& array : arrays_) lowered_operands_.push_back(array.operand());
  return {op_, lowered_operands_.data(), lowered_operands_.size(), lowered_attributes_.data(),
          lowered_attributes_.size()};
}

SharedProblem Call::infer(std::optional<opsel_dtype> dtype) {
  const std::size_t inputs = arrays_.size();
  if (dtype) {
    const auto is_first_role = [&](const Array& array) { return array.name == arrays_[0].name; };
    for (auto count = std::ranges::count_if(arrays_, is_first_role); count > 0; --count) {
      Array& out = arrays_.emplace_back("out", nb::handle());
      out.dtype = *dtype;
      out.rank = OPSEL_INFER_SHAPE;
    }
  }
  SharedProblem problem = problem_of(describe());
  while (arrays_.size() > inputs) arrays_.pop_back();
  return problem;
}

void Call::adopt_outputs(nb::handle out, List<opsel_operand> wanted, bool has_dtype) {
  const nb::tuple given = is_list(out) ? nb::tuple(out) : nb::make_tuple(out);
  if (given.size() != wanted.size()) {
    const std::string counts =
        std::to_string(wanted.size()) + ", not " + std::to_string(given.size());
    throw nb::value_error(("out must hold one array for each result: " + counts).c_str());
  }
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    Array& array = arrays_.emplace_back(wanted[i].name, given[i]);
    view(array);
    if (array.is_read_only) array.refuse_value("is read-only");
    if (has_dtype && array.dtype != wanted[i].dtype) array.refuse_value("is not of type dtype");
  }
}

void Call::check_devices() const {
  const Array& first = arrays_[0];
  for (const Array& array : arrays_) {
    if (array.device.device_type != first.device.device_type ||
        array.device.device_id != first.device.device_id) {
      array.refuse_value("is on " + device_name(array.device) + ", but " + first.name + " is on " +
                         device_name(first.device));
    }
  }
}

nb::object Call::run(nb::handle out, nb::handle dtype, const char* choice) {
  const std::size_t inputs = arrays_.size();
  const SharedProblem problem = infer(dtype_named(dtype));
  std::size_t count = 0;
  const opsel_operand* operands = opsel_problem_operands(problem.get(), &count);
  const List wanted(operands + inputs, count - inputs);
  if (out.is_none()) {
    for (const opsel_operand& each : wanted) {
      arrays_.push_back(arrays_[0].library->make(each, arrays_[0]));
    }
  } else {
    adopt_outputs(out, wanted, !dtype.is_none());
  }
  check_devices();

  std::vector<opsel_argument> arguments(count);
  std::ranges::transform(arrays_, arguments.begin(), &Array::argument);
  const opsel_description description = describe();
  void* stream = stream_of(arrays_[0]);
  const Context context = session().context(arrays_[0].device);
  const Policy policy = session().policy(choice);
  {
    const nb::gil_scoped_release unlocked;
    check(opsel_run(context.get(), &description, arguments.data(), &policy, stream));
  }

  const List results(&arrays_[inputs], wanted.size());
  if (!out.is_none()) {
    for (const Array& result : results) result.library->note_write(result);
  }
  if (results.size() == 1 && !takes_lists_) return results[0].object;
  nb::list all;
  for (const Array& result : results) all.append(result.object);
  return takes_lists_ ? nb::object(std::move(all)) : nb::tuple(all);
}

PackedArray pack(nb::handle weights, nb::handle input_dtype, const char* choice) {
  Array b("weights", weights);
  view(b);
  if (b.rank == 0) b.refuse_value("needs at least 1 dimension");
  const List<std::int64_t> shape(b.shape.data(), b.rank);
  // The copy serves any number of rows. Many rows lead to the format that suits them all.
  constexpr std::int64_t kRows = 64;
  const Problem problem(
      "matmul", {Tensor("a", dtype_named(input_dtype).value_or(b.dtype),
                        {kRows, shape[std::max(b.rank - 2, 0)]}),
                 Tensor("b", b.dtype, shape).strides({b.strides.data(), shape.size()}).constant()});
  void* stream = stream_of(b);
  const Context context = session().context(b.device);
  Policy policy = session().policy(choice);
  policy.strategy = OPSEL_STRATEGY_HEURISTIC;
  const Packed packed = [&] {
    const nb::gil_scoped_release unlocked;
    return context.plan(problem, policy).pack("b", b.argument.data, stream);
  }();
  b.object.reset();
  b.lease.reset();
  b.library = nullptr;
  b.argument = Argument(packed);
  return {packed, std::move(b)};
}

}  // namespace opsel::python
