// Other libraries' arrays, seen and made without copies.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>
#include <string>

#include "opsel/opsel.h"

namespace opsel::python {

namespace nb = nanobind;

using Dims = std::array<std::int64_t, OPSEL_MAX_RANK>;

class Library;

// An operand, with what keeps its memory alive while other Python threads run.
struct Array {
  Array(const char* name, nb::handle object) : name(name), object(nb::borrow(object)) {}

  // Null strides mean dense and row-major.
  void set_layout(int dimensions, const std::int64_t* sizes, const std::int64_t* steps);
  void set_layout(const opsel_operand& from);
  opsel_operand operand() const { return {name, dtype, rank, shape.data(), strides.data(), 0}; }

  [[noreturn]] void refuse_type(const std::string& cause) const;
  [[noreturn]] void refuse_value(const std::string& cause) const;

  const char* name;
  nb::object object;
  nb::object lease;
  const Library* library = nullptr;  // Null for packed weights.
  opsel_argument argument{};
  DLDevice device{kDLCPU, 0};
  bool is_read_only = false;
  opsel_dtype dtype = OPSEL_F32;
  std::int32_t rank = 0;
  Dims shape;
  Dims strides;
};

// How to reach the arrays of one library, such as NumPy.
class Library {
 public:
  virtual ~Library() = default;

  // Fills in the rest of `array` from its object.
  virtual void view(Array& array) const = 0;
  // An uninitialised array on the device of `like`. Its strides may differ from those wanted.
  virtual Array make(const opsel_operand& wanted, const Array& like) const = 0;
  virtual void* stream(const Array& /*array*/) const { return nullptr; }
  virtual void note_write(const Array& /*array*/) const {}
};

// These return null for an object that is not theirs.
const Library* numpy_library(nb::handle object);
const Library* dlpack_library(nb::handle object);
const Library* buffer_library(nb::handle object);

void import_numpy();
void view(Array& array);

// A function of opsel._libraries.
nb::object helper(const char* name);

}  // namespace opsel::python
