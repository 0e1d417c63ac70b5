/* A host's own memory and kernels. Its threads and its log are in opsel_context_options.
 * docs/embedding.md has examples. Any callback may be called from several threads at once. */
#ifndef OPSEL_HOST_H_
#define OPSEL_HOST_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "opsel/opsel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives packed weights, the workspace of each opsel_run, and what checking and tuning run on. The
 * small books that opsel and oneDNN keep, such as plans, stay on the heap. */
typedef struct opsel_allocator {
  /* Null when there is no room. `bytes` is not 0. */
  void* (*allocate)(void* user, size_t bytes, size_t alignment);
  void (*deallocate)(void* user, void* memory, size_t bytes, size_t alignment);
  void* user;
} opsel_allocator;

/* What one call brings to a kernel. Its pointers, overlaps and run-time data have been checked. */
typedef struct opsel_call {
  void* const* data;       /* One for each operand. That of a constant is its packed copy. */
  void* workspace;         /* Aligned to 256 bytes, with any contents. */
  opsel_executor executor; /* The context's threads. */
} opsel_call;

/* A problem that a host's algorithm has prepared for. Calls that return text return null on
 * success, or else a cause, which need only last until the thread's next callback. */
typedef struct opsel_kernel {
  const char* (*execute)(const void* state, const opsel_call* call);
  void (*destroy)(void* state); /* May be null. */
  void* state;
  size_t workspace; /* In bytes. */

  /* Both null, to get constant operands with the strides of the problem. Otherwise, `pack` reads
   * the weights at data[0] and writes the copy at data[1], with no workspace. One copy serves all
   * kernels of the algorithm, so its bytes may depend on nothing but the weights. */
  size_t (*packed_bytes)(const void* state, size_t operand);
  const char* (*pack)(const void* state, size_t operand, const opsel_call* call);
} opsel_kernel;

/* The problems that it sees are in the form of opsel_problem_key, have something to compute, and
 * last for one callback. They list every operand, with strides and outputs last, but only the
 * attributes that differ from their defaults. */
typedef struct opsel_algorithm {
  const char* op;
  const char* name;     /* Of a to z, digits and '_', and new to this operator. */
  const char* revision; /* Of the same, or with '.' and '-'. A change makes old timings stale. */
  uint32_t traits;      /* A set of opsel_trait, taken on trust. */
  int32_t variants;     /* How many to race, as name[variant=0] and up. 0 is 1, and 64 the most. */
  /* Whether the heuristic takes it ahead of opsel's own, unchecked. If not, it runs where it is
   * pinned, has won, or has only the reference for a rival. */
  int32_t preferred;

  /* Null if it can run the problem, or else the reason why not. */
  const char* (*refusal)(void* user, const opsel_description* problem);
  /* Fills a zeroed `kernel`, which may use `threads` tasks at once, or returns why it cannot. */
  const char* (*build)(void* user, const opsel_description* problem, int32_t variant,
                       int32_t threads, opsel_kernel* kernel);
  void* user;
} opsel_algorithm;

typedef struct opsel_host {
  opsel_allocator allocator; /* Zeroed: opsel's own. */
  const opsel_algorithm* algorithms;
  size_t algorithm_count;
  /* Unless null, called once when no callback of the context can follow: when it, its plans and its
   * packed weights are all gone, or when it could not be made. */
  void (*release)(void* user);
  void* user;
} opsel_host;

/* As opsel_context_create. `host` is copied. An allocator and algorithms need device "cpu". */
OPSEL_API opsel_status opsel_context_create_hosted(const opsel_context_options* options,
                                                   const opsel_host* host, opsel_context** context);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* OPSEL_HOST_H_ */
