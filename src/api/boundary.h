// The edge of the C ABI, which no exception crosses.
#pragma once

#include "dnn/core/error.h"
#include "opsel/opsel.h"

namespace opsel::runtime {

// Call it in a catch block. Keeps the message for opsel_last_error.
opsel_status status_of_current_exception() noexcept;

template <class Body>
opsel_status guarded(Body body) noexcept {
  try {
    body();
    return OPSEL_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) dnn::reject("the argument '", name, "' is null");
  return *pointer;
}

// Gives the caller what `make` allocates, or null on failure.
template <class Handle, class Make>
opsel_status create(Handle** result, Make make) noexcept {
  return guarded([&] {
    required(result, "result") = nullptr;
    *result = make();
  });
}

template <class List>
auto list_of(const List& list, std::size_t* count) noexcept {
  if (count != nullptr) *count = list.size();
  return list.data();
}

}  // namespace opsel::runtime
