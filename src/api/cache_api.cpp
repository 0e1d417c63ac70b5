#include <algorithm>
#include <chrono>
#include <iterator>
#include <span>
#include <utility>

#include "algo_cache/cache_file.h"
#include "algo_cache/error.h"
#include "opsel/cache.h"
#include "src/api/boundary.h"
#include "src/api/handles.h"
#include "src/api/owned_report.h"
#include "src/staleness.h"

namespace cache = opsel::cache;
namespace dnn = opsel::dnn;
namespace runtime = opsel::runtime;
using runtime::guarded;
using runtime::required;

namespace {

runtime::Context& shared_of(const opsel_context* context) {
  return *required(context, "context").shared;
}

// Unlike a context's own cache, a file that is named for maintenance must exist.
const char* existing(const char* path) {
  std::error_code reported_on_reading;
  if (!std::filesystem::exists(&required(path, "path"), reported_on_reading) &&
      !reported_on_reading) {
    dnn::reject(path, " does not exist");
  }
  return path;
}

std::vector<cache::Record> records_in(const char* path) {
  const std::optional<cache::FileContents> contents = cache::read_file(existing(path));
  return contents ? contents->records() : std::vector<cache::Record>();
}

// Shows stored records to the host, as one device judges them.
class RecordViewer {
 public:
  explicit RecordViewer(const opsel_context* context)
      : device_(shared_of(context).device()), kind_(runtime::kind_of(device_)) {}

  template <class Callback>
  auto show(const cache::Record& record, Callback callback, void* user) const {
    runtime::Survey survey{.problem = record.problem,
                           .machine = record.machine,
                           .heuristic = record.heuristic,
                           .source = OPSEL_FROM_CACHE};
    for (const cache::Candidate& candidate : record.candidates) {
      survey.entries.push_back({candidate});
      if (survey.pick.empty() && candidate.failure.empty()) survey.pick = candidate.choice;
    }
    const runtime::OwnedReport report(std::move(survey));
    const std::string stale = record.device == kind_ ? runtime::why_stale(device_, record) : "";
    const opsel_record view{static_cast<const opsel_report&>(report), runtime::or_null(stale),
                            record.count, record.tuned_at / std::nano::den};
    return callback(user, &view);
  }

 private:
  const dnn::Device& device_;
  std::string kind_;
};

}  // namespace

opsel_status opsel_context_cache_status(const opsel_context* context) {
  return guarded([&] { shared_of(context).records().check(); });
}

opsel_status opsel_context_load_bytes(opsel_context* context, const void* bytes, size_t size) {
  return guarded([&] {
    const char* first = &required(static_cast<const char*>(bytes), "bytes");
    shared_of(context).records().store().load_bytes({first, size});
    context->one_shot.forget();
  });
}

opsel_status opsel_context_save_bytes(const opsel_context* context, opsel_bytes_sink sink,
                                      void* user) {
  return guarded([&] {
    const std::string bytes = cache::encode(shared_of(context).records().store().records());
    required(sink, "sink")(user, bytes.data(), bytes.size());
  });
}

opsel_status opsel_context_counters(const opsel_context* context, opsel_counters* counters) {
  return guarded([&] {
    const runtime::Records::Counters& now = shared_of(context).records().counters();
    required(counters, "counters") = {now.hits, now.borrowed, now.misses, now.stale, now.profiled};
  });
}

opsel_status opsel_context_flush_record(opsel_context* context) {
  return guarded([&] {
    if (runtime::Recorder* recorder = shared_of(context).recorder()) recorder->flush();
  });
}

opsel_status opsel_cache_list(const opsel_context* context, const char* path,
                              opsel_record_sink sink, void* user) {
  return guarded([&] {
    required(sink, "sink");
    const RecordViewer viewer(context);
    for (const cache::Record& record : records_in(path)) viewer.show(record, sink, user);
  });
}

opsel_status opsel_cache_prune(const opsel_context* context, const char* path,
                               opsel_record_filter keep, void* user) {
  return guarded([&] {
    required(keep, "keep");
    const RecordViewer viewer(context);
    cache::edit_file(existing(path), [&](std::vector<cache::Record>& records) {
      std::erase_if(records, [&](const auto& r) { return viewer.show(r, keep, user) == 0; });
    });
  });
}

opsel_status opsel_cache_merge(const char* const* inputs, size_t input_count, const char* output,
                               size_t* records) {
  return guarded([&] {
    std::vector<cache::Record> added;
    for (const char* input : std::span(&required(inputs, "inputs"), input_count)) {
      std::ranges::move(records_in(input), std::back_inserter(added));
    }
    cache::edit_file(&required(output, "output"), [&](std::vector<cache::Record>& all) {
      std::ranges::move(added, std::back_inserter(all));
      cache::keep_latest(all);
      if (records != nullptr) *records = all.size();
    });
  });
}
