/* Loads a cache and runs the choice that it holds for one of BERT-base's layers:
 *   opsel tune -f examples/workloads/bert-base.txt --cache bert.opsel
 *   cached_choice bert.opsel */
#include <opsel/cache.h>
#include <stdio.h>
#include <stdlib.h>

enum { kRows = 128, kWidth = 768 };
static float x[kRows][kWidth], weights[kWidth][kWidth], bias[kWidth], out[kRows][kWidth];

static void check(opsel_status status) {
  if (status == OPSEL_OK) return;
  fprintf(stderr, "%s\n", opsel_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: cached_choice CACHE\n", stderr);
    return 2;
  }
  for (int i = 0; i < kWidth; ++i) x[0][i] = weights[0][i] = bias[i] = 1;

  opsel_context* context;
  check(opsel_context_create(&(opsel_context_options){.cache = argv[1]}, &context));
  check(opsel_context_cache_status(context)); /* Else a damaged cache is only logged. */
  opsel_problem* problem;
  check(opsel_problem_parse("matmul a=f32:128x768 b=f32:768x768:t:const bias=f32:768", &problem));
  opsel_plan* plan;
  check(opsel_plan_create(context, problem, NULL, &plan));
  opsel_packed* packed;
  check(opsel_plan_pack(plan, 1, weights, NULL, &packed));
  const size_t bytes = opsel_plan_workspace(plan);
  void* workspace = malloc(bytes);

  const opsel_argument arguments[] = {
      {.data = x}, {.packed = packed}, {.data = bias}, {.data = out}};
  check(opsel_plan_execute(plan, arguments, 4, workspace, bytes, NULL));
  printf("%s, %s: out[0][0] = %g\n", opsel_plan_choice(plan),
         opsel_plan_source(plan) == OPSEL_FROM_CACHE ? "from the cache" : "not tuned", out[0][0]);

  free(workspace);
  opsel_packed_destroy(packed);
  opsel_plan_destroy(plan);
  opsel_problem_destroy(problem);
  opsel_context_destroy(context);
  return 0;
}
