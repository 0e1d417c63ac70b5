#pragma once

#include <memory>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// Every operator runs on the CPU, so this is also the list of operators.
const Registry& registry();

// This machine, with the best instruction set up to `max_isa`.
Machine host_machine(int threads, Isa max_isa);
// `registry` must outlive it.
std::unique_ptr<Device> make_device(const Registry& registry, const Machine& machine);

}  // namespace opsel::dnn::cpu
