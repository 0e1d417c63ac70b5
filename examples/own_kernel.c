/* Adds a kernel for 2x2 matrices, which opsel checks, races against its own and caches. */
#include <opsel/host.h>
#include <stdio.h>

static const char* refusal(void* user, const opsel_description* problem) {
  (void)user;
  if (problem->operand_count != 3 || problem->attribute_count != 0) return "it has no epilogue";
  for (size_t i = 0; i < problem->operand_count; ++i) {
    const opsel_operand* m = &problem->operands[i];
    if (m->dtype != OPSEL_F32 || m->rank != 2 || m->shape[0] != 2 || m->shape[1] != 2 ||
        m->strides[0] != 2 || m->strides[1] != 1) {
      return "it needs dense 2x2 matrices of f32";
    }
  }
  return NULL;
}

static const char* execute(const void* state, const opsel_call* call) {
  (void)state;
  const float* a = call->data[0];
  const float* b = call->data[1];
  float* out = call->data[2];
  for (int i = 0; i < 4; ++i) out[i] = a[i & 2] * b[i & 1] + a[(i & 2) + 1] * b[(i & 1) + 2];
  return NULL;
}

static const char* build(void* user, const opsel_description* problem, int32_t variant,
                         int32_t threads, opsel_kernel* kernel) {
  (void)user, (void)problem, (void)variant, (void)threads;
  kernel->execute = execute;
  return NULL;
}

int main(void) {
  const opsel_algorithm algorithm = {
      .op = "matmul", .name = "two_by_two", .revision = "1", .refusal = refusal, .build = build};
  const opsel_host host = {.algorithms = &algorithm, .algorithm_count = 1};
  const opsel_context_options options = {.strategy = OPSEL_STRATEGY_PROFILE};
  opsel_context* context = NULL;
  opsel_problem* problem = NULL;
  const opsel_report* report = NULL;
  if (opsel_context_create_hosted(&options, &host, &context) != OPSEL_OK ||
      opsel_problem_parse("matmul a=f32:2x2 b=f32:2x2", &problem) != OPSEL_OK ||
      opsel_survey(context, problem, NULL, NULL, &report) != OPSEL_OK) {
    fprintf(stderr, "%s\n", opsel_last_error());
    return 1;
  }
  for (size_t i = 0; i < report->candidate_count; ++i) {
    const opsel_candidate* candidate = &report->candidates[i];
    if (candidate->seconds > 0)
      printf("%6.0f ns  %s\n", candidate->seconds * 1e9, candidate->choice);
  }
  printf("%s: %s\n", report->source == OPSEL_FROM_CACHE ? "cached" : "measured",
         report->pick->choice);

  opsel_report_destroy(report);
  opsel_problem_destroy(problem);
  opsel_context_destroy(context);
  return 0;
}
