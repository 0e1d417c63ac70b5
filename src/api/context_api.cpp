#include "src/api/boundary.h"
#include "src/api/handles.h"

namespace dnn = opsel::dnn;
namespace runtime = opsel::runtime;

namespace {

dnn::Device::Properties properties_of(const dnn::Device& device) {
  dnn::Device::Properties properties = device.properties();
  properties.emplace_back("machine", device.key());
  return properties;
}

}  // namespace

opsel_context::opsel_context(std::shared_ptr<runtime::Context> context)
    : shared(std::move(context)), one_shot(*shared), properties(properties_of(shared->device())) {}

opsel_status opsel_context_create(const opsel_context_options* options, opsel_context** context) {
  return runtime::create(context, [&] {
    return new opsel_context(std::make_shared<runtime::Context>(
        options == nullptr ? opsel_context_options{} : *options));
  });
}

void opsel_context_destroy(opsel_context* context) { delete context; }

const opsel_property* opsel_context_properties(const opsel_context* context, size_t* count) {
  using Properties = std::span<const opsel_property>;
  return runtime::list_of(context == nullptr ? Properties() : context->properties.view(), count);
}

opsel_status opsel_context_save_cache(opsel_context* context, const char* path) {
  return runtime::guarded([&] {
    runtime::Context& shared = *runtime::required(context, "context").shared;
    const std::string target = path == nullptr ? shared.records().path() : path;
    if (target.empty()) dnn::reject("no cache file is named");
    shared.records().store().save(target);
  });
}
