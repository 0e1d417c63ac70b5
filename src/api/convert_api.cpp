#include <array>
#include <cstdint>
#include <utility>

#include "dnn/core/overlap.h"
#include "opsel/convert.h"
#include "src/api/boundary.h"
#include "src/api/handles.h"

namespace dnn = opsel::dnn;
namespace runtime = opsel::runtime;

namespace {

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

dnn::Layout array_of(const char* name, opsel_dtype type, const void* data, std::size_t count) {
  if (opsel_dtype_name(type) == nullptr) dnn::reject("the type of '", name, "' is unknown");
  if (!std::in_range<std::int64_t>(count)) dnn::reject("the count is too large");
  const auto dtype = static_cast<dnn::DType>(type);
  if (count > 0 && data == nullptr) dnn::reject("the argument '", name, "' is null");
  if (address_of(data) % (size_of(dtype) / (is_complex(dtype) ? 2 : 1)) != 0) {
    dnn::reject("the argument '", name, "' is not aligned for its type");
  }
  return dnn::Layout::dense(dtype, {static_cast<std::int64_t>(count)});
}

}  // namespace

opsel_status opsel_convert(const opsel_context* context, opsel_dtype from_type, const void* from,
                           opsel_dtype to_type, void* to, size_t count, void* stream) {
  return runtime::guarded([&] {
    const runtime::Context& shared = *runtime::required(context, "context").shared;
    const dnn::Layout source = array_of("from", from_type, from, count);
    const dnn::Layout target = array_of("to", to_type, to, count);
    const bool narrows = from_type == OPSEL_F32 && is_half(target.dtype);
    const bool widens = to_type == OPSEL_F32 && is_half(source.dtype);
    if (from_type != to_type && !narrows && !widens) {
      dnn::reject("cannot convert ", source.dtype, " to ", target.dtype,
                  ": one must be f32, and the other bf16 or f16");
    }
    if (count == 0) return;
    if (dnn::overlaps(source, target,
                      static_cast<std::int64_t>(address_of(to) - address_of(from)))) {
      dnn::reject("the arrays overlap");
    }
    const std::array<void*, 2> data = {const_cast<void*>(from), to};
    shared.device().plan_copy(source, target)->exec({data, nullptr, shared.executor(), stream});
  });
}
