#include <utility>

#include "src/api/boundary.h"
#include "src/api/handles.h"

namespace runtime = opsel::runtime;
using runtime::required;

opsel_status opsel_plan_create(opsel_context* context, const opsel_problem* problem,
                               const opsel_policy* policy, opsel_plan** plan) {
  return runtime::create(plan, [&] {
    const auto& shared = required(context, "context").shared;
    runtime::Executable executable =
        runtime::make_executable(*shared, required(problem, "problem").problem,
                                 runtime::Policy::from(policy, shared->strategy()));
    std::string choice = executable.planned().choice.text();
    return new opsel_plan{shared, std::move(executable), std::move(choice)};
  });
}

void opsel_plan_destroy(opsel_plan* plan) { delete plan; }

const char* opsel_plan_choice(const opsel_plan* plan) {
  return plan == nullptr ? "" : plan->choice.c_str();
}

opsel_source opsel_plan_source(const opsel_plan* plan) {
  return plan == nullptr ? OPSEL_FROM_HEURISTIC : plan->executable.planned().source;
}

uint32_t opsel_plan_traits(const opsel_plan* plan) {
  return plan == nullptr ? 0 : plan->executable.planned().traits;
}

size_t opsel_plan_workspace(const opsel_plan* plan) {
  return plan == nullptr ? 0 : plan->executable.workspace();
}

opsel_status opsel_plan_pack(const opsel_plan* plan, size_t index, const void* data, void* stream,
                             opsel_packed** packed) {
  return runtime::create(packed, [&] {
    return new opsel_packed(required(plan, "plan").executable.pack(index, data, stream));
  });
}

void opsel_packed_destroy(opsel_packed* packed) { delete packed; }

const char* opsel_packed_format(const opsel_packed* packed) {
  return packed == nullptr ? "" : packed->format.c_str();
}

size_t opsel_packed_bytes(const opsel_packed* packed) {
  return packed == nullptr ? 0 : packed->bytes;
}

opsel_status opsel_plan_execute(const opsel_plan* plan, const opsel_argument* arguments,
                                size_t count, void* workspace, size_t workspace_bytes,
                                void* stream) {
  return runtime::guarded([&] {
    required(plan, "plan")
        .executable.execute({&required(arguments, "arguments"), count}, workspace, workspace_bytes,
                            stream);
  });
}

opsel_status opsel_run(opsel_context* context, const opsel_description* description,
                       const opsel_argument* arguments, const opsel_policy* policy, void* stream) {
  return runtime::guarded([&] {
    required(context, "context")
        .one_shot.run(required(description, "description"), &required(arguments, "arguments"),
                      policy, stream);
  });
}
