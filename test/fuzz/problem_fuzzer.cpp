// Any text is refused with an error, or is a problem that prints back to itself and can be planned.

#include <optional>

#include "dnn/core/parse.h"
#include "src/bucket.h"
#include "src/heuristic.h"
#include "test/fuzz/fuzzing.h"

using namespace opsel;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static runtime::Context context(test::fuzzing_options());
  const dnn::Registry& registry = context.device().registry();
  std::optional<dnn::Problem> problem;
  try {
    problem.emplace(dnn::parse_problem({reinterpret_cast<const char*>(data), size}, registry));
  } catch (const dnn::Error&) {
    return 0;
  }
  const std::string text = problem->text(true);
  test::insist(dnn::parse_problem(text, registry).text(true) == text, "text changes", text);
  try {
    const dnn::Problem canonical = problem->canonical();
    const std::string key = canonical.text();
    test::insist(dnn::parse_problem(key, registry).canonical().text() == key, "key changes", key);
    runtime::bucket_of(canonical);
    runtime::plan_all(context, canonical, {});
  } catch (const dnn::Error& error) {
    test::insist(error.status() != OPSEL_INTERNAL_ERROR, error.what(), text);
  }
  return 0;
}
