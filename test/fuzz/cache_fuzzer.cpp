// Any bytes are refused as a bad cache, or hold records that can be saved, judged and followed.

#include "algo_cache/error.h"
#include "dnn/core/parse.h"
#include "src/chooser.h"
#include "src/staleness.h"
#include "test/algo_cache/samples.h"
#include "test/fuzz/fuzzing.h"

using namespace opsel;

namespace {

void follow(cache::Record record) {
  static runtime::Context context(test::fuzzing_options());
  record.machine = context.device().key();
  runtime::why_stale(context.device(), record);
  // One fixed key, so that the store does not grow.
  const dnn::Problem problem =
      dnn::parse_problem("matmul a=bf16:8x64 b=bf16:64x64:const", context.device().registry())
          .canonical();
  record.problem = problem.text();
  context.records().store().put(std::move(record));
  try {
    runtime::choose(context, problem, {});
  } catch (const dnn::Error& error) {
    test::insist(error.status() == OPSEL_UNAVAILABLE, "a record fails a plan", error.what());
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string bytes(reinterpret_cast<const char*>(data), size);
  // The checksum would otherwise stop every mutation at the door.
  if (size > 2 * sizeof(cache::Trailer)) bytes = test::resealed(std::move(bytes));
  cache::Store store;
  try {
    store.load_bytes(bytes);
  } catch (const cache::BadCache&) {
    return 0;
  }
  const std::vector<cache::Record> records = store.records();
  cache::Store().load_bytes(cache::encode(records));
  for (const cache::Record& record : records) {
    store.find(record.machine, record.problem);
    store.nearest(record.machine, record.bucket, record.work);
    follow(record);
  }
  return 0;
}
