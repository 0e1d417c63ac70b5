/* The C interface of opsel: describe a problem, plan it once, execute the plan many times.
 *
 * Option structs are valid when zeroed, and a null pointer stands for a zeroed one. Every handle
 * may be shared between threads. Destroying a null handle does nothing. Strings and arrays that a
 * handle returns live as long as it does. */
#ifndef OPSEL_OPSEL_H_
#define OPSEL_OPSEL_H_

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#define OPSEL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum opsel_status {
  OPSEL_OK = 0,
  OPSEL_INVALID_ARGUMENT = 1,
  OPSEL_UNAVAILABLE = 2, /* No algorithm or device can do this under the policy. */
  OPSEL_OUT_OF_MEMORY = 3,
  OPSEL_IO_ERROR = 4,
  OPSEL_BAD_CACHE = 5, /* A damaged, foreign or newer cache. */
  OPSEL_INTERNAL_ERROR = 6
} opsel_status;

/* The cause of this thread's latest failure, valid until its next one. */
OPSEL_API const char* opsel_last_error(void);
OPSEL_API const char* opsel_version(void);

/* ---- Problems ---- */

#define OPSEL_MAX_RANK 8
/* As the rank of an output: only its type is given. */
#define OPSEL_INFER_SHAPE (-1)

typedef enum opsel_dtype {
  OPSEL_F32 = 0,
  OPSEL_BF16 = 1,
  OPSEL_F16 = 2,
  OPSEL_F64 = 3,
  OPSEL_I8 = 4,
  OPSEL_U8 = 5,
  OPSEL_I16 = 6,
  OPSEL_I32 = 7,
  OPSEL_I64 = 8,
  OPSEL_BOOL = 9,
  OPSEL_C64 = 10,
  OPSEL_C128 = 11
} opsel_dtype;

/* Null and 0 for a value that is no dtype. */
OPSEL_API const char* opsel_dtype_name(opsel_dtype dtype);
OPSEL_API size_t opsel_dtype_size(opsel_dtype dtype);

typedef enum opsel_operand_flag {
  OPSEL_CONSTANT = 1, /* Weights that are packed once and then passed as `packed`. */
  OPSEL_OUTPUT = 2    /* Set by opsel on the operands that it returns. */
} opsel_operand_flag;

typedef struct opsel_operand {
  const char* name; /* Its role, such as "a". A repeated role is listed once for each tensor. */
  opsel_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null means dense and row-major. */
  uint32_t flags;
} opsel_operand;

/* Values are spelt as in problem text: "0.5", "3x3", "true", "gelu". */
typedef struct opsel_attribute {
  const char* name;
  const char* value;
} opsel_attribute;

typedef struct opsel_description {
  const char* op;
  const opsel_operand* operands; /* Outputs that are left out are inferred. */
  size_t operand_count;
  const opsel_attribute* attributes;
  size_t attribute_count;
} opsel_description;

typedef struct opsel_problem opsel_problem;

OPSEL_API opsel_status opsel_problem_create(const opsel_description* description,
                                            opsel_problem** problem);
/* From text such as "matmul a=bf16:128x768 b=bf16:768x3072:t:const". */
OPSEL_API opsel_status opsel_problem_parse(const char* text, opsel_problem** problem);
OPSEL_API void opsel_problem_destroy(opsel_problem* problem);

OPSEL_API const char* opsel_problem_text(const opsel_problem* problem);
/* The text under which it is cached. Problems that differ only in form share one key. */
OPSEL_API const char* opsel_problem_key(const opsel_problem* problem);
/* Every operand, inferred outputs included, in the order that execution takes them. */
OPSEL_API const opsel_operand* opsel_problem_operands(const opsel_problem* problem, size_t* count);
/* Arithmetic operations and bytes moved, at the least. */
OPSEL_API double opsel_problem_operations(const opsel_problem* problem);
OPSEL_API double opsel_problem_bytes(const opsel_problem* problem);

typedef struct opsel_property {
  const char* name;
  const char* value;
} opsel_property;

/* Each operator's name, with a synopsis of its operands and attributes. */
OPSEL_API const opsel_property* opsel_operators(size_t* count);

/* ---- Contexts ---- */

typedef enum opsel_log_level {
  OPSEL_LOG_DEFAULT = 0, /* OPSEL_LOG, else warnings. */
  OPSEL_LOG_DEBUG = 1,
  OPSEL_LOG_INFO = 2,
  OPSEL_LOG_WARNING = 3,
  OPSEL_LOG_ERROR = 4,
  OPSEL_LOG_OFF = 5
} opsel_log_level;

typedef void (*opsel_log_sink)(void* user, opsel_log_level level, const char* message);
typedef void (*opsel_task)(void* closure, int32_t index);

/* The host's thread pool. `run` calls task(closure, i) once for each i below `count`, in any order
 * and on any threads, and returns when all are done. Tasks never wait for each other. */
typedef struct opsel_executor {
  void (*run)(void* user, int32_t count, opsel_task task, void* closure);
  void* user;
} opsel_executor;

typedef enum opsel_strategy {
  OPSEL_STRATEGY_DEFAULT = 0, /* The context's, else OPSEL_STRATEGY, else cached. */
  OPSEL_STRATEGY_HEURISTIC = 1,
  OPSEL_STRATEGY_CACHED = 2, /* The cache, else the heuristic. Never measures. */
  OPSEL_STRATEGY_PROFILE = 3 /* The cache, else measure and remember. */
} opsel_strategy;

typedef struct opsel_context_options {
  const char* device;  /* "cpu" when null. */
  int32_t threads;     /* 0: OPSEL_NUM_THREADS, else the cores that this process may use. */
  const char* max_isa; /* "baseline", "avx2", "avx512" or "avx512_bf16". Null: OPSEL_MAX_ISA. */
  const char* cache;   /* A cache file, which need not exist. Null: OPSEL_CACHE. "": none. */
  opsel_strategy strategy;
  opsel_executor executor; /* With `run` set, opsel starts no thread. */
  opsel_log_level log_level;
  opsel_log_sink log_sink; /* Null: standard error. */
  void* log_user;
  const char* base_cache; /* Read-only, beneath `cache`. Null: OPSEL_BASE_CACHE. "": none. */
  const char* record;     /* A workload to add what runs to. Null: OPSEL_RECORD. "": none. */
} opsel_context_options;

/* A device, its threads and its tuning records. Plans keep what they need of it alive. */
typedef struct opsel_context opsel_context;

OPSEL_API opsel_status opsel_context_create(const opsel_context_options* options,
                                            opsel_context** context);
OPSEL_API void opsel_context_destroy(opsel_context* context);
/* The device, model, instruction set, thread count and library versions. */
OPSEL_API const opsel_property* opsel_context_properties(const opsel_context* context,
                                                         size_t* count);
/* Merges what this context has measured into `path`, or into its own cache file when null. */
OPSEL_API opsel_status opsel_context_save_cache(opsel_context* context, const char* path);

/* ---- Plans ---- */

typedef enum opsel_trait {
  OPSEL_DETERMINISTIC = 1,   /* The bits depend on neither timing, the cache nor thread count. */
  OPSEL_BATCH_INVARIANT = 2, /* Nor do a row's bits depend on the rest of the batch. */
  OPSEL_CAPTURE_SAFE = 4,    /* Execution neither allocates nor synchronises. */
  OPSEL_NAIVE = 8            /* Written to be plainly right, not fast. */
} opsel_trait;

/* As a workspace limit: none at all, since 0 means unlimited. */
#define OPSEL_NO_WORKSPACE 1

typedef struct opsel_policy {
  opsel_strategy strategy;
  size_t workspace_limit;    /* In bytes. 0 is unlimited. */
  uint32_t required_traits;  /* A set of opsel_trait. */
  const char* choice;        /* Pins "packed" or "bf16_via_f32(onednn)". The rest is chosen. */
  const char* packed_format; /* Only algorithms that accept weights packed in this format. */
} opsel_policy;

typedef enum opsel_source {
  OPSEL_FROM_HEURISTIC = 0,
  OPSEL_FROM_CACHE = 1,
  OPSEL_FROM_PROFILE = 2,
  OPSEL_FROM_PIN = 3,
  OPSEL_FROM_NEIGHBOUR = 4 /* The cached choice of a problem of similar size. */
} opsel_source;

typedef struct opsel_plan opsel_plan;
typedef struct opsel_packed opsel_packed;

OPSEL_API opsel_status opsel_plan_create(opsel_context* context, const opsel_problem* problem,
                                         const opsel_policy* policy, opsel_plan** plan);
OPSEL_API void opsel_plan_destroy(opsel_plan* plan);
OPSEL_API const char* opsel_plan_choice(const opsel_plan* plan);
OPSEL_API opsel_source opsel_plan_source(const opsel_plan* plan);
OPSEL_API uint32_t opsel_plan_traits(const opsel_plan* plan);
/* The workspace may have any alignment and any contents. */
OPSEL_API size_t opsel_plan_workspace(const opsel_plan* plan);

/* Copies the constant operand at `index` into the form that the plan reads. The copy belongs to
 * the caller, and serves every plan that is made with its format in the policy. */
OPSEL_API opsel_status opsel_plan_pack(const opsel_plan* plan, size_t index, const void* data,
                                       void* stream, opsel_packed** packed);
OPSEL_API void opsel_packed_destroy(opsel_packed* packed);
OPSEL_API const char* opsel_packed_format(const opsel_packed* packed);
OPSEL_API size_t opsel_packed_bytes(const opsel_packed* packed);

typedef struct opsel_argument {
  const void* data;           /* The element at index zero. Outputs are written through it. */
  const opsel_packed* packed; /* Instead of `data`, for a constant operand. */
} opsel_argument;

/* Takes one argument for each of opsel_problem_operands. Concurrent calls need a workspace each.
 * `stream` is null on the CPU. A call that is refused has written nothing. */
OPSEL_API opsel_status opsel_plan_execute(const opsel_plan* plan, const opsel_argument* arguments,
                                          size_t count, void* workspace, size_t workspace_bytes,
                                          void* stream);

/* Plans and executes in one call, with a workspace of opsel's own. Recent plans are kept. The
 * description lists the outputs too, and `arguments` follow its order. An operand is constant
 * exactly when its argument is packed. */
OPSEL_API opsel_status opsel_run(opsel_context* context, const opsel_description* description,
                                 const opsel_argument* arguments, const opsel_policy* policy,
                                 void* stream);

/* ---- Reports: the algorithms for a problem ---- */

typedef struct opsel_candidate {
  const char* choice;        /* With its configuration and children. */
  const char* refusal;       /* Why it cannot be picked under the policy, or null. */
  const char* failure;       /* How its result was wrong when it was run, or null. */
  const char* packed_format; /* Empty without constant operands. */
  size_t workspace;
  uint32_t traits;
  double seconds; /* The median, or 0 when it has not been timed. */
  double spread;  /* The noise in `seconds`, as a fraction of it. */
} opsel_candidate;

typedef struct opsel_report {
  const char* problem; /* Its key. */
  const char* machine; /* The model, instruction set and thread count. */
  const opsel_candidate* candidates;
  size_t candidate_count;
  const opsel_candidate* pick;      /* What a plan would use, or null if nothing fits. */
  const opsel_candidate* heuristic; /* What it would use untuned, or null. */
  opsel_source source;              /* Of the pick. */
} opsel_report;

typedef enum opsel_survey_action {
  OPSEL_SURVEY_LIST = 0,      /* Run nothing but what the strategy asks. Times are the cache's. */
  OPSEL_SURVEY_CHECK = 1,     /* Compare each available candidate with the reference. */
  OPSEL_SURVEY_TIME_PICK = 2, /* Check and time the pick, and report it alone. */
  OPSEL_SURVEY_TIME_ALL = 3   /* Check and time each available candidate. */
} opsel_survey_action;

typedef struct opsel_survey_options {
  opsel_survey_action action;
  double seconds; /* Spent timing each candidate. 0 picks a default. */
  int32_t cold;   /* Rotate through copies of the weights, so that they come from memory. */
  /* The rest are for the profile strategy. */
  int32_t force;         /* Measure even what the cache has. */
  uint64_t count;        /* How often the workload runs the problem, to be stored with it. */
  double tuning_seconds; /* A guide to how long to spend on close calls. 0 picks a default. */
} opsel_survey_options;

/* Reports every algorithm and configuration. Checks and timings use private random data. With
 * the profile strategy this is how a problem is tuned. */
OPSEL_API opsel_status opsel_survey(opsel_context* context, const opsel_problem* problem,
                                    const opsel_policy* policy, const opsel_survey_options* options,
                                    const opsel_report** report);
OPSEL_API void opsel_report_destroy(const opsel_report* report);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif /* OPSEL_OPSEL_H_ */
