#include "src/description.h"

#include <cstring>
#include <span>

#include "dnn/core/operator.h"

namespace opsel::runtime {
namespace {

dnn::Operand read_operand(const opsel_operand& given, int role) {
  const auto dtype = static_cast<dnn::DType>(given.dtype);
  if (given.rank == OPSEL_INFER_SHAPE) {
    return {role, {dtype, {}, {}}, false, dnn::Operand::Given::kType};
  }
  const dnn::Dims shape(std::span(given.shape, given.rank));
  const bool constant = (given.flags & OPSEL_CONSTANT) != 0;
  if (given.strides == nullptr) return {role, dnn::Layout::dense(dtype, shape), constant};
  return {role, {dtype, shape, dnn::Dims(std::span(given.strides, given.rank))}, constant};
}

}  // namespace

void check_structure(const opsel_description& given) {
  if (given.op == nullptr) dnn::reject("the description names no operator");
  if ((given.operands == nullptr && given.operand_count != 0) ||
      (given.attributes == nullptr && given.attribute_count != 0)) {
    dnn::reject("the description has a count for a null list");
  }
  if (given.operand_count > dnn::Problem::kMaxOperands) {
    dnn::reject("more than ", dnn::Problem::kMaxOperands, " operands");
  }
  for (const opsel_operand& operand : std::span(given.operands, given.operand_count)) {
    if (operand.name == nullptr) dnn::reject("an operand has no name");
    // Read as bytes, since a C caller may have put any number in the enum.
    unsigned dtype = 0;
    std::memcpy(&dtype, &operand.dtype, sizeof dtype);
    const char* fault = nullptr;
    if (dtype >= dnn::kDTypeNames.size()) fault = " has an unknown type";
    if (operand.rank > 0 && operand.shape == nullptr) fault = " has a null shape";
    if (operand.rank < OPSEL_INFER_SHAPE || operand.rank > dnn::kMaxRank) {
      fault = " must have from 0 to 8 dimensions";
    }
    if (fault != nullptr)
      dnn::reject("operand ", std::string_view(operand.name), std::string_view(fault));
  }
  for (const opsel_attribute& attribute : std::span(given.attributes, given.attribute_count)) {
    if (attribute.name == nullptr || attribute.value == nullptr) {
      dnn::reject("an attribute has a null name or value");
    }
  }
}

dnn::Description read_description(const opsel_description& given, const dnn::Registry& registry) {
  check_structure(given);
  dnn::Description description(registry.find_operator(given.op));
  description.operands.reserve(given.operand_count + 1);
  for (const opsel_operand& operand : std::span(given.operands, given.operand_count)) {
    const int role = description.role_named(operand.name);
    try {
      description.operands.push_back(read_operand(operand, role));
    } catch (const dnn::Error& error) {
      dnn::reject("operand ", operand.name, ": ", error.what());
    }
  }
  for (const opsel_attribute& attribute : std::span(given.attributes, given.attribute_count)) {
    description.set_attribute(attribute.name, attribute.value);
  }
  return description;
}

std::vector<opsel_operand> operands_of(const dnn::Problem& problem) {
  std::vector<opsel_operand> operands;
  operands.reserve(problem.size());
  for (int i = 0; i < problem.size(); ++i) {
    const dnn::Layout& layout = problem.operands[i].layout;
    const std::uint32_t flags = (problem.operands[i].constant ? OPSEL_CONSTANT : 0) |
                                (problem.is_output(i) ? OPSEL_OUTPUT : 0);
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): roles are named by literals.
    operands.push_back({problem.role_of(i).name.data(), static_cast<opsel_dtype>(layout.dtype),
                        layout.rank(), layout.shape.begin(), layout.strides.begin(), flags});
  }
  return operands;
}

}  // namespace opsel::runtime
