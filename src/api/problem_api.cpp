#include <utility>

#include "dnn/core/parse.h"
#include "dnn/cpu/cpu_device.h"
#include "src/api/boundary.h"
#include "src/api/handles.h"
#include "src/description.h"

namespace dnn = opsel::dnn;
namespace runtime = opsel::runtime;

namespace {

// "a b [bias] -> out; alpha beta activation=none|relu"
std::string synopsis(const dnn::Operator& op) {
  std::vector<std::string> words;
  bool has_arrow = false;
  for (const dnn::Role& role : op.roles()) {
    if (role.is(dnn::Role::kOutput) && !std::exchange(has_arrow, true)) words.emplace_back("->");
    const std::string name = dnn::concat(role.name, role.is(dnn::Role::kRepeated) ? "..." : "");
    words.push_back(role.is(dnn::Role::kOptional) ? "[" + name + "]" : name);
  }
  if (!op.attributes().empty()) words.back() += ';';
  for (const dnn::AttributeSpec& spec : op.attributes()) {
    words.push_back(
        dnn::concat(spec.name, spec.names.empty() ? "" : "=", dnn::join(spec.names, "|")));
  }
  return dnn::join(words, " ");
}

dnn::Device::Properties operator_synopses() {
  dnn::Device::Properties synopses;
  for (const dnn::Registry::Row& row : dnn::cpu::registry().rows()) {
    synopses.emplace_back(row.op->name(), synopsis(*row.op));
  }
  return synopses;
}

bool is_dtype(opsel_dtype dtype) { return static_cast<unsigned>(dtype) < dnn::kDTypeNames.size(); }

const char* text_of(const opsel_problem* problem, std::string opsel_problem::Texts::* which) {
  const char* text = "";
  runtime::guarded([&] { text = (runtime::required(problem, "problem").texts().*which).c_str(); });
  return text;
}

}  // namespace

opsel_problem::opsel_problem(dnn::Problem made)
    : problem(std::move(made)), operands(runtime::operands_of(problem)) {}

const opsel_problem::Texts& opsel_problem::texts() const {
  std::call_once(texts_made_, [&] {
    texts_ = {problem.text(/*with_samples=*/true), problem.canonical().text()};
  });
  return texts_;
}

const char* opsel_dtype_name(opsel_dtype dtype) {
  return is_dtype(dtype) ? dnn::kDTypeNames[dtype].data() : nullptr;
}

size_t opsel_dtype_size(opsel_dtype dtype) {
  return is_dtype(dtype) ? size_of(static_cast<dnn::DType>(dtype)) : 0;
}

opsel_status opsel_problem_create(const opsel_description* description, opsel_problem** problem) {
  return runtime::create(problem, [&] {
    return new opsel_problem(dnn::Problem(runtime::read_description(
        runtime::required(description, "description"), dnn::cpu::registry())));
  });
}

opsel_status opsel_problem_parse(const char* text, opsel_problem** problem) {
  return runtime::create(problem, [&] {
    return new opsel_problem(
        dnn::parse_problem(&runtime::required(text, "text"), dnn::cpu::registry()));
  });
}

void opsel_problem_destroy(opsel_problem* problem) { delete problem; }

const char* opsel_problem_text(const opsel_problem* problem) {
  return text_of(problem, &opsel_problem::Texts::text);
}

const char* opsel_problem_key(const opsel_problem* problem) {
  return text_of(problem, &opsel_problem::Texts::key);
}

const opsel_operand* opsel_problem_operands(const opsel_problem* problem, size_t* count) {
  using Operands = std::span<const opsel_operand>;
  return runtime::list_of(problem == nullptr ? Operands() : problem->operands, count);
}

double opsel_problem_operations(const opsel_problem* problem) {
  return problem == nullptr ? 0 : problem->problem.op->operations(problem->problem);
}

double opsel_problem_bytes(const opsel_problem* problem) {
  return problem == nullptr ? 0 : problem->problem.bytes();
}

const opsel_property* opsel_operators(size_t* count) {
  std::span<const opsel_property> operators;
  runtime::guarded([&] {
    static const runtime::PropertyList list(operator_synopses());
    operators = list.view();
  });
  return runtime::list_of(operators, count);
}
