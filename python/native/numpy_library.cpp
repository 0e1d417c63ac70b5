// NumPy's own interface is the quickest way in, and the only one that carries bfloat16.
#include "python/native/array.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <string_view>

namespace opsel::python {
namespace {

// By opsel_dtype. bfloat16 gets its number only when ml_dtypes is imported.
constexpr std::array kTypeNumbers = {NPY_FLOAT32, NPY_NOTYPE, NPY_FLOAT16,   NPY_FLOAT64,
                                     NPY_INT8,    NPY_UINT8,  NPY_INT16,     NPY_INT32,
                                     NPY_INT64,   NPY_BOOL,   NPY_COMPLEX64, NPY_COMPLEX128};

opsel_dtype dtype_of(const Array& array, PyArray_Descr* type) {
  if (PyArray_ISNBO(type->byteorder)) {
    const int number = type->type_num == NPY_LONGLONG ? NPY_INT64 : type->type_num;
    for (std::size_t i = 0; i < kTypeNumbers.size(); ++i) {
      if (kTypeNumbers[i] == number) return static_cast<opsel_dtype>(i);
    }
    if (std::string_view(type->typeobj->tp_name).ends_with("bfloat16")) return OPSEL_BF16;
  }
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(type)));
  array.refuse_type(std::string("has the unsupported type ") + name.c_str());
}

// Returns a new reference.
PyArray_Descr* descriptor_of(opsel_dtype dtype) {
  if (dtype != OPSEL_BF16) return PyArray_DescrFromType(kTypeNumbers[dtype]);
  static nb::handle bfloat16;
  if (!bfloat16) bfloat16 = helper("numpy_bfloat16")().release();
  return reinterpret_cast<PyArray_Descr*>(bfloat16.inc_ref().ptr());
}

void read(Array& array, nb::handle object) {
  auto* source = reinterpret_cast<PyArrayObject*>(object.ptr());
  array.dtype = dtype_of(array, PyArray_DESCR(source));
  array.set_layout(PyArray_NDIM(source), PyArray_DIMS(source), PyArray_STRIDES(source));
  const std::int64_t size = PyArray_ITEMSIZE(source);
  for (int dim = 0; dim < array.rank; ++dim) {
    if (array.shape[dim] > 1 && array.strides[dim] % size != 0) {
      array.refuse_value("has a stride that is not a whole number of elements");
    }
    array.strides[dim] /= size;
  }
  array.argument.data = PyArray_DATA(source);
  array.is_read_only = !PyArray_ISWRITEABLE(source);
}

class Numpy : public Library {
 public:
  void view(Array& array) const override {
    if (!PyArray_CheckExact(array.object.ptr()) && nb::hasattr(array.object, "mask")) {
      array.refuse_type("is a masked array, whose mask would be ignored");
    }
    read(array, array.object);
  }

  Array make(const opsel_operand& wanted, const Array& /*like*/) const final {
    Array made(wanted.name, {});
    made.set_layout(wanted);
    Dims byte_strides = made.strides;
    const auto size = static_cast<std::int64_t>(opsel_dtype_size(made.dtype));
    for (int dim = 0; dim < made.rank; ++dim) byte_strides[dim] *= size;
    made.object = nb::steal(PyArray_NewFromDescr(&PyArray_Type, descriptor_of(made.dtype),
                                                 made.rank, made.shape.data(), byte_strides.data(),
                                                 nullptr, 0, nullptr));
    if (!made.object) throw nb::python_error();
    made.argument.data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(made.object.ptr()));
    return made;
  }
};

// NumPy reads the buffer's format. A buffer has no way to make its like, so results are NumPy's.
class Buffers final : public Numpy {
 public:
  void view(Array& array) const override {
    array.lease = helper("view_buffer")(array.object);
    read(array, array.lease);
  }
};

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

const Library* numpy_library(nb::handle object) {
  static const Numpy library;
  return PyArray_Check(object.ptr()) ? &library : nullptr;
}

const Library* buffer_library(nb::handle object) {
  static const Buffers library;
  return PyObject_CheckBuffer(object.ptr()) != 0 ? &library : nullptr;
}

}  // namespace opsel::python
