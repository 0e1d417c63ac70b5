#include "src/api/boundary.h"

#include <array>
#include <cstdio>
#include <exception>
#include <new>

#include "algo_cache/error.h"

namespace opsel::runtime {
namespace {

// A fixed buffer, so that reporting a failure cannot fail.
thread_local std::array<char, 2048> last_error;

opsel_status remember(opsel_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

opsel_status status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const dnn::Error& error) {
    return remember(error.status(), error.what());
  } catch (const cache::BadCache& error) {
    return remember(OPSEL_BAD_CACHE, error.what());
  } catch (const cache::IoError& error) {
    return remember(OPSEL_IO_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return remember(OPSEL_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return remember(OPSEL_INTERNAL_ERROR, error.what());
  } catch (...) {
    return remember(OPSEL_INTERNAL_ERROR, "an unknown exception");
  }
}

}  // namespace opsel::runtime

const char* opsel_last_error() { return opsel::runtime::last_error.data(); }
const char* opsel_version() { return OPSEL_VERSION; }
