#include "python/native/array.h"

#include <algorithm>

namespace opsel::python {

void Array::set_layout(int dimensions, const std::int64_t* sizes, const std::int64_t* steps) {
  if (dimensions > OPSEL_MAX_RANK) refuse_value("has more than 8 dimensions");
  rank = dimensions;
  std::int64_t dense = 1;
  for (int dim = rank - 1; dim >= 0; --dim) {
    shape[dim] = sizes[dim];
    strides[dim] = steps == nullptr ? dense : steps[dim];
    if (steps == nullptr) dense *= std::max<std::int64_t>(sizes[dim], 1);
  }
}

void Array::set_layout(const opsel_operand& from) {
  dtype = from.dtype;
  set_layout(from.rank, from.shape, from.strides);
}

void Array::refuse_type(const std::string& cause) const {
  throw nb::type_error((std::string("operand ") + name + " " + cause).c_str());
}

void Array::refuse_value(const std::string& cause) const {
  throw nb::value_error((std::string("operand ") + name + " " + cause).c_str());
}

void view(Array& array) {
  for (const auto find : {numpy_library, dlpack_library, buffer_library}) {
    array.library = find(array.object);
    if (array.library != nullptr) return array.library->view(array);
  }
  array.refuse_type(std::string("must be an array, not ") + nb::inst_name(array.object).c_str());
}

nb::object helper(const char* name) { return nb::module_::import_("opsel._libraries").attr(name); }

}  // namespace opsel::python
