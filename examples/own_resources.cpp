// Runs opsel on the host's threads, memory and log.
#include <iostream>
#include <memory_resource>
#include <opsel/host.hpp>
#include <vector>

int main() try {
  std::pmr::synchronized_pool_resource pool;
  opsel::Host host;
  host.memory = &pool;
  host.log = [](opsel_log_level, const char* message) { std::cout << "log: " << message << '\n'; };
  // Any pool will do, since tasks never wait for each other. This one is a loop.
  host.executor = [](std::int32_t count, opsel_task task, void* closure) {
    for (std::int32_t i = 0; i < count; ++i) task(closure, i);
  };
  opsel::ContextOptions options{};
  options.threads = 4;  // How many tasks the pool can run at once.
  options.log_level = OPSEL_LOG_INFO;
  const opsel::Context context = opsel::hosted_context(host, options);

  const std::vector<float> ones(1 << 20, 1);
  float total = 0;
  context.run("sum", {{"x", OPSEL_F32, {1 << 20}, ones.data()}, {"out", OPSEL_F32, {}, &total}});
  std::cout << "sum: " << static_cast<long>(total) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
