/* Built either to link opsel, or, with LIBRARY defined as its path, to load it. */
#include "check_algorithms.h"

#include <dlfcn.h>
#include <opsel/opsel.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  exit(1);
}

#ifdef LIBRARY
#define API(name) ((__typeof__(&name))dlsym(library, #name))
#else
#define API(name) name
#endif

void check_algorithms(char** problems) {
#ifdef LIBRARY
  void* library = dlopen(LIBRARY, RTLD_NOW);
  if (library == NULL) fail(dlerror());
#endif
  opsel_context* context;
  if (API(opsel_context_create)(NULL, &context) != OPSEL_OK) fail(API(opsel_last_error)());
  opsel_problem* problem;
  if (API(opsel_problem_parse)("no such thing", &problem) != OPSEL_INVALID_ARGUMENT) {
    fail("an exception within opsel did not become its status");
  }
  for (; *problems != NULL; ++problems) {
    const opsel_survey_options options = {.action = OPSEL_SURVEY_CHECK};
    const opsel_report* report = NULL;
    if (API(opsel_problem_parse)(*problems, &problem) != OPSEL_OK ||
        API(opsel_survey)(context, problem, NULL, &options, &report) != OPSEL_OK) {
      fail(API(opsel_last_error)());
    }
    for (size_t i = 0; i < report->candidate_count; ++i) {
      const opsel_candidate* candidate = &report->candidates[i];
      if (candidate->refusal == NULL && candidate->failure == NULL) puts(candidate->choice);
    }
    API(opsel_report_destroy)(report);
    API(opsel_problem_destroy)(problem);
  }
  API(opsel_context_destroy)(context);
#ifdef LIBRARY
  dlclose(library);
#endif
}
