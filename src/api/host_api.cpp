#include <memory>
#include <utility>

#include "opsel/host.h"
#include "src/api/boundary.h"
#include "src/api/handles.h"
#include "src/host_device.h"

namespace runtime = opsel::runtime;

opsel_status opsel_context_create_hosted(const opsel_context_options* given_options,
                                         const opsel_host* given_host, opsel_context** context) {
  const opsel_context_options options =
      given_options == nullptr ? opsel_context_options{} : *given_options;
  const opsel_host host = given_host == nullptr ? opsel_host{} : *given_host;
  return runtime::guarded([&] {
    // First, so that every failure releases the host.
    const std::shared_ptr<void> lease(host.user, [release = host.release](void* user) {
      if (release != nullptr) release(user);
    });
    runtime::required(context, "result") = nullptr;
    auto device = runtime::with_host(runtime::open_device(options), host, lease);
    *context = new opsel_context({new runtime::Context(options, std::move(device)),
                                  [lease](const runtime::Context* made) { delete made; }});
  });
}
