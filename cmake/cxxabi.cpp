// The one function of GCC 14's libstdc++ that the bundled libraries need. Bundle.cmake says why.
#include <cxxabi.h>

#include <exception>

// Stands for __cxa_call_terminate, which is called when an exception meets `noexcept`.
extern "C" [[noreturn, gnu::visibility("default")]] void call_terminate(void* thrown) noexcept
    __asm__("opsel_private___cxa_call_terminate");

void call_terminate(void* thrown) noexcept {
  if (thrown != nullptr) abi::__cxa_begin_catch(thrown);
  std::terminate();
}
