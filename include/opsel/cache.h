/* Deploying and maintaining tuning caches. docs/tuning.md describes the workflow. */
#ifndef OPSEL_CACHE_H_
#define OPSEL_CACHE_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "opsel/opsel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- A context's records ---- */

/* A context goes on without a cache that it cannot read or write. This returns the latest such
 * failure, with its cause in opsel_last_error, or OPSEL_OK if there has been none. */
OPSEL_API opsel_status opsel_context_cache_status(const opsel_context* context);

/* Adds a cache, such as one embedded in a model file, beneath those that the context has. The
 * bytes are copied, and may have any alignment. */
OPSEL_API opsel_status opsel_context_load_bytes(opsel_context* context, const void* bytes,
                                                size_t size);

typedef void (*opsel_bytes_sink)(void* user, const void* bytes, size_t size);

/* Passes every record that the context has, as the bytes of one cache file, to one call of `sink`.
 */
OPSEL_API opsel_status opsel_context_save_bytes(const opsel_context* context, opsel_bytes_sink sink,
                                                void* user);

/* Each plan that looks in the cache counts as one of the first four. */
typedef struct opsel_counters {
  uint64_t hits;
  uint64_t borrowed; /* Took the choice of a tuned neighbour. */
  uint64_t misses;
  uint64_t stale;    /* Found a record that this build cannot use. */
  uint64_t profiled; /* Problems that were measured. */
} opsel_counters;

OPSEL_API opsel_status opsel_context_counters(const opsel_context* context,
                                              opsel_counters* counters);

/* Brings the counts in the recorded workload up to date, as a normal exit does. */
OPSEL_API opsel_status opsel_context_flush_record(opsel_context* context);

/* ---- Cache files ----
 * A file that is damaged, foreign or newer gives OPSEL_BAD_CACHE, and is never changed. */

typedef struct opsel_record {
  opsel_report report; /* Its pick is the best stored candidate. */
  const char* stale;   /* Why this build would tune it again, or null. */
  uint64_t count;      /* How often the workload that it was tuned for runs it. */
  int64_t tuned_at;    /* Seconds since 1970. */
} opsel_record;

/* `record` lives until the call returns. A result of 0 asks for the record to be left out. */
typedef int32_t (*opsel_record_filter)(void* user, const opsel_record* record);
typedef void (*opsel_record_sink)(void* user, const opsel_record* record);

/* Verifies the file, then lists its records by machine and problem. Only records of the context's
 * kind of device can be found stale. */
OPSEL_API opsel_status opsel_cache_list(const opsel_context* context, const char* path,
                                        opsel_record_sink sink, void* user);
/* Removes the records that `keep` rejects. It runs under the file's lock. */
OPSEL_API opsel_status opsel_cache_prune(const opsel_context* context, const char* path,
                                         opsel_record_filter keep, void* user);
/* Adds the records of `inputs` to `output`, which need not exist. Of two records for one problem
 * and machine, the later tuned is kept. `records`, unless null, receives how many `output` has. */
OPSEL_API opsel_status opsel_cache_merge(const char* const* inputs, size_t input_count,
                                         const char* output, size_t* records);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* OPSEL_CACHE_H_ */
