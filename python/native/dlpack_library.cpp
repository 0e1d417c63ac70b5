// Arrays that speak DLPack: through its C exchange table where they have one, since `__dlpack__`
// alone costs more than a small call.
#include <memory>
#include <unordered_map>
#include <utility>

#include "python/native/array.h"

namespace opsel::python {
namespace {

// By opsel_dtype.
constexpr std::array kTypeCodes = {kDLFloat, kDLBfloat, kDLFloat, kDLFloat, kDLInt,     kDLUInt,
                                   kDLInt,   kDLInt,    kDLInt,   kDLBool,  kDLComplex, kDLComplex};

DLDataType dlpack_type(opsel_dtype dtype) {
  return {static_cast<std::uint8_t>(kTypeCodes[dtype]),
          static_cast<std::uint8_t>(8 * opsel_dtype_size(dtype)), 1};
}

opsel_dtype dtype_of(const Array& array, DLDataType type) {
  for (std::size_t i = 0; i < kTypeCodes.size() && type.lanes == 1; ++i) {
    const auto dtype = static_cast<opsel_dtype>(i);
    if (kTypeCodes[i] == type.code && dlpack_type(dtype).bits == type.bits) return dtype;
  }
  array.refuse_type(std::string("has the unsupported type ") +
                    nb::str(nb::getattr(array.object, "dtype", nb::none())).c_str());
}

void read(Array& array, const DLTensor& tensor) {
  array.dtype = dtype_of(array, tensor.dtype);
  array.set_layout(tensor.ndim, tensor.shape, tensor.strides);
  array.argument.data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
  const DLDeviceType kind = tensor.device.device_type;
  if (kind == kDLCUDA || kind == kDLCUDAManaged) {
    array.device = {kDLCUDA, tensor.device.device_id};
  } else if (kind != kDLCPU && kind != kDLCUDAHost) {
    array.refuse_value("is on neither the CPU nor a CUDA device");
  }
}

[[noreturn]] void refuse_export(const Array& array, const nb::python_error& error) {
  const std::string cause = nb::str(error.value()).c_str();
  array.refuse_value("cannot be shared: " + cause.substr(0, cause.find('\n')));
}

nb::tuple tuple_of(const Dims& dims, int rank) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(rank));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int i = 0; i < rank; ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  return tuple;
}

// Works through an opsel._libraries.Library.
class Capsules : public Library {
 public:
  explicit Capsules(nb::object hooks)
      : hooks_(std::move(hooks)),
        flaw_(hooks_.attr("flaw")),
        empty_(hooks_.attr("empty")),
        note_write_(hooks_.attr("note_write")) {}

  void view(Array& array) const final {
    try {
      share(array);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      refuse_export(array, error);
    }
    const bool is_complex = kTypeCodes[array.dtype] == kDLComplex;
    if (const nb::object flaw = flaw_(array.object, is_complex); !flaw.is_none()) {
      array.refuse_value(nb::str(flaw).c_str());
    }
  }

  Array make(const opsel_operand& wanted, const Array& like) const override {
    Array made(wanted.name, {});
    made.set_layout(wanted);
    made.object = empty_(like.object, static_cast<int>(made.dtype), tuple_of(made.shape, made.rank),
                         tuple_of(made.strides, made.rank));
    share(made);
    return made;
  }

  void* stream(const Array& array) const final {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python libraries hold streams as integers.
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(hooks_.attr("stream")(array.object)));
  }

  void note_write(const Array& array) const final { note_write_(array.object); }

 private:
  // The capsule is never marked as used, so it releases the tensor when it dies.
  virtual void share(Array& array) const {
    array.lease = hooks_.attr("export")(array.object);
    PyObject* capsule = array.lease.ptr();
    if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
      return read(array, *static_cast<DLTensor*>(PyCapsule_GetPointer(capsule, "dltensor")));
    }
    const auto* managed =
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    if (managed == nullptr) throw nb::python_error();
    if (managed->version.major != DLPACK_MAJOR_VERSION) array.refuse_value("needs a newer DLPack");
    read(array, managed->dl_tensor);
    array.is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  }

  nb::object hooks_;
  // Looked up once, since each call needs them.
  nb::object flaw_;
  nb::object empty_;
  nb::object note_write_;
};

class Exchange final : public Capsules {
 public:
  Exchange(nb::object hooks, const DLPackExchangeAPI& table)
      : Capsules(std::move(hooks)), table_(table) {}

 private:
  void share(Array& array) const override {
    DLTensor tensor{};
    if (table_.dltensor_from_py_object_no_sync(array.object.ptr(), &tensor) != 0) {
      throw nb::python_error();
    }
    read(array, tensor);
  }

  const DLPackExchangeAPI& table_;
};

std::unique_ptr<Library> make_library(nb::handle type) {
  if (!nb::hasattr(type, "__dlpack__")) return nullptr;
  nb::object hooks = helper("library_of")(type);
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kName) != 0) {
    const auto* table = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    if (table->header.version.major == DLPACK_MAJOR_VERSION &&
        table->dltensor_from_py_object_no_sync != nullptr) {
      return std::make_unique<Exchange>(std::move(hooks), *table);
    }
  }
  return std::make_unique<Capsules>(std::move(hooks));
}

}  // namespace

const Library* dlpack_library(nb::handle object) {
  // Never destroyed, since the interpreter is gone by then.
  static auto& by_type = *new std::unordered_map<PyObject*, std::unique_ptr<Library>>;
  const nb::handle type = object.type();
  auto found = by_type.find(type.ptr());
  if (found == by_type.end()) {
    found = by_type.emplace(type.ptr(), make_library(type)).first;
    type.inc_ref();  // So that no other type takes its address.
  }
  return found->second.get();
}

}  // namespace opsel::python
