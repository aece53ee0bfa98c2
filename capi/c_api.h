/* The C ABI of npuref. docs/c.md has the options and an example.
 *
 * A call that fails returns its status, leaves its outputs as they were, and
 * sets npuref_last_error(). Nothing aborts or throws. Handles never change once
 * made, so threads may share them. `options` is the text of a JSON object, or
 * NULL. `threads` is the most to use, or 0 for one for each core; no result
 * depends on it. */

#ifndef NPUREF_CAPI_C_API_H_
#define NPUREF_CAPI_C_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if a program built with an earlier header would break. */
#define NPUREF_ABI_VERSION 1

typedef enum npuref_status {
  NPUREF_OK = 0,
  NPUREF_INVALID_ARGUMENT = 1,
  NPUREF_NOT_FOUND = 2,
  NPUREF_DAMAGED_FILE = 3,
  /* Memory, disk space or a quota. */
  NPUREF_EXHAUSTED = 4,
  /* Any other refusal of the operating system. */
  NPUREF_SYSTEM_ERROR = 5,
  NPUREF_INTERNAL_ERROR = 6,
  /* By the check of npuref_set_stop_check. */
  NPUREF_STOPPED = 7
} npuref_status;

int npuref_abi_version(void);
/* Such as "0.2.0". */
const char* npuref_version(void);
/* The cause of this thread's last failure. It lasts until the next one. */
const char* npuref_last_error(void);
/* Whether that failure was for want of memory, and not of disk space or a
 * quota. */
int npuref_last_error_is_memory(void);

/* The warnings of this thread's last npuref_run or npuref_call_run, one a
 * line; usually empty. */
const char* npuref_last_warnings(void);

/* From now on, a long call on this thread calls `check` there, about ten times
 * a second. If that gives anything but 0, the call leaves no output and fails
 * with NPUREF_STOPPED. NULL ends this. */
void npuref_set_stop_check(int (*check)(void));

/* A change of storage format, and perhaps of type. Make it once, run it often.
 */
typedef struct npuref_plan npuref_plan;

/* `shape` is logical, in the axis order of `from` if that is a plain format,
 * else of `to`, else of the option "origin_format". */
npuref_status npuref_plan_create(const char* dtype, const int64_t* shape,
                                 size_t rank, const char* from, const char* to,
                                 const char* options, npuref_plan** plan);
size_t npuref_plan_src_bytes(const npuref_plan* plan);
size_t npuref_plan_dst_bytes(const npuref_plan* plan);
/* The buffers must have just those sizes, and must not overlap. */
npuref_status npuref_plan_run(const npuref_plan* plan, const void* src,
                              size_t src_bytes, void* dst, size_t dst_bytes,
                              int threads);
/* JSON: "src" and "dst", as of a tensor, and "steps", for people to read. */
const char* npuref_plan_describe(const npuref_plan* plan);
void npuref_plan_destroy(npuref_plan* plan);

/* A stored tensor. */
typedef struct npuref_tensor npuref_tensor;

typedef struct npuref_named_tensor {
  const char* name;
  const npuref_tensor* tensor;
} npuref_named_tensor;

/* Borrows `data`, which must outlive the handle. `shape` is logical. */
npuref_status npuref_tensor_wrap(const char* dtype, const int64_t* shape,
                                 size_t rank, const char* format,
                                 const char* options, const void* data,
                                 size_t bytes, npuref_tensor** tensor);
/* Maps "FILE" or "FILE:NAME", or with the option "copy" reads it. Its data must
 * not be written to. The option "view" reads its bytes as that type. */
npuref_status npuref_tensor_read(const char* path, const char* options,
                                 npuref_tensor** tensor);
/* Writes the stored arrays to a file of the kind that its extension names,
 * whole or not at all. A .npr keeps their formats too. */
npuref_status npuref_tensor_write(const char* path,
                                  const npuref_named_tensor* tensors,
                                  size_t count);
const void* npuref_tensor_data(const npuref_tensor* tensor);
size_t npuref_tensor_bytes(const npuref_tensor* tensor);
/* JSON: "dtype", "shape", "format", "origin_format", "storage_shape", "bytes".
 */
const char* npuref_tensor_describe(const npuref_tensor* tensor);
void npuref_tensor_destroy(npuref_tensor* tensor);

/* JSON: a list of the operators, each with its "name", "aliases", "inputs",
 * "outputs" and "options". */
const char* npuref_operators(void);
/* Runs any of them. The inputs have the names of its ports. The options are its
 * own, "out_dtype" and "out_format". `results` has `room` for all of its
 * outputs, and gets NULL in the places that are left over. */
npuref_status npuref_run(const char* op, const npuref_named_tensor* inputs,
                         size_t count, const char* options, int threads,
                         npuref_tensor** results, size_t room);
/* The arguments of a npuref_run, checked once, to be run on many sets of data.
 * It keeps the inputs' types, shapes and formats, and not their data. */
typedef struct npuref_call npuref_call;

npuref_status npuref_call_create(const char* op,
                                 const npuref_named_tensor* inputs,
                                 size_t count, const char* options,
                                 npuref_call** call);
/* As npuref_run. `data` has a pointer for each of the call's inputs, in the
 * order in which they were given, to as many bytes as that tensor had. */
npuref_status npuref_call_run(const npuref_call* call, const void* const* data,
                              int threads, npuref_tensor** results,
                              size_t room);
void npuref_call_destroy(npuref_call* call);

/* The inputs are "a" and "b", and any of "bias", "scale", "offset",
 * "token_scale", "a_scale", "b_scale" and "b_offset". */
npuref_status npuref_matmul(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result);
/* The inputs are "x" and "filter", and perhaps "bias". */
npuref_status npuref_conv2d(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result);

/* What a job found. A failed comparison is a report, and no error. */
typedef struct npuref_report npuref_report;

/* Compares a device's bytes with a golden tensor that is stored likewise. The
 * options are "rule" and "metrics", as the command's flags. */
npuref_status npuref_compare(const npuref_tensor* golden, const void* actual,
                             size_t bytes, const char* options, int threads,
                             npuref_report** report);
/* The same where `mask` is true. It is a tensor of bool, which is broadcast to
 * the golden's logical shape. */
npuref_status npuref_compare_masked(const npuref_tensor* golden,
                                    const npuref_tensor* mask,
                                    const void* actual, size_t bytes,
                                    const char* options, int threads,
                                    npuref_report** report);
/* As npuref_compare, with an output of a golden folder: "y", "rank_3/y", or ""
 * for its only one. Its case then gives the rule, and helps to find a fault's
 * cause. */
npuref_status npuref_compare_output(const char* golden, const char* output,
                                    const void* actual, size_t bytes,
                                    const char* options, int threads,
                                    npuref_report** report);
/* Judges a device's first output of an operator by the inputs alone. They and
 * the options are as for npuref_run, with "rule" and "metrics" in place of
 * "out_dtype" and "out_format". */
npuref_status npuref_compare_computed(const char* op,
                                      const npuref_named_tensor* inputs,
                                      size_t count, const npuref_tensor* actual,
                                      const char* options, int threads,
                                      npuref_report** report);
/* Runs a command of the command line, such as {"golden", "case.json", "out"},
 * in this process. The report has what it would print. */
npuref_status npuref_command(const char* const* words, size_t count,
                             npuref_report** report);
/* A kernel under test. `call` is JSON: the run's "sizes", and its "inputs" and
 * "outputs", each described as a tensor is and with its "name". It returns 0 if
 * it has written the outputs. Otherwise it may put a text of up to `room`
 * bytes, with its null, in `message`. */
enum {
  NPUREF_KERNEL_FAILED = 1,
  NPUREF_KERNEL_HUNG = 2,
  NPUREF_KERNEL_STOP = 3
};
typedef int (*npuref_kernel)(void* context, const char* call,
                             const void* const* inputs, void* const* outputs,
                             char* message, size_t room);
/* Runs a kernel at many sizes of a case, which is JSON text, and shrinks and
 * diagnoses a failure. The options are "sizes", "runs", "seed", "save" and
 * "case_path". */
npuref_status npuref_check_kernel(const char* case_text, npuref_kernel kernel,
                                  void* context, const char* options,
                                  int threads, npuref_report** report);
int npuref_report_passed(const npuref_report* report);
const char* npuref_report_text(const npuref_report* report);
const char* npuref_report_json(const npuref_report* report);
/* One a line; usually empty. */
const char* npuref_report_warnings(const npuref_report* report);
void npuref_report_destroy(npuref_report* report);

/* Texts and data that a handle gives last as long as it does. A null handle
 * gives 0 or NULL, and may be destroyed. */

#ifdef __cplusplus
}
#endif

#endif /* NPUREF_CAPI_C_API_H_ */
