/* Packs a weight into FRACTAL_NZ, multiplies by it as stored, and checks the
 * result. */

#include <stdio.h>
#include <stdlib.h>

#include "npuref/capi/c_api.h"

static void check(npuref_status status) {
  if (status == NPUREF_OK) return;
  fprintf(stderr, "npuref: %s\n", npuref_last_error());
  exit(2);
}

int main(void) {
  const int64_t x_shape[] = {1, 2}, w_shape[] = {2, 3};
  const float x[] = {1, 2}, w[] = {1, 2, 3, 4, 5, 6},
              from_device[] = {9, 12, 15};

  npuref_plan* plan;
  check(npuref_plan_create("float32", w_shape, 2, "ND", "FRACTAL_NZ", NULL,
                           &plan));
  const size_t size = npuref_plan_dst_bytes(plan);
  void* packed = malloc(size);
  check(npuref_plan_run(plan, w, sizeof w, packed, size, 0));

  npuref_tensor *a, *b, *y;
  check(npuref_tensor_wrap("float32", x_shape, 2, "ND", NULL, x, sizeof x, &a));
  check(npuref_tensor_wrap("float32", w_shape, 2, "FRACTAL_NZ", NULL, packed,
                           size, &b));
  const npuref_named_tensor inputs[] = {{"a", a}, {"b", b}};
  check(npuref_matmul(inputs, 2, "{\"unit\": \"exact\"}", 0, &y));

  npuref_report* report;
  check(npuref_compare(y, from_device, sizeof from_device, NULL, 0, &report));
  fputs(npuref_report_text(report), stdout);
  const int passed = npuref_report_passed(report);

  npuref_report_destroy(report);
  npuref_tensor_destroy(y);
  npuref_tensor_destroy(b);
  npuref_tensor_destroy(a);
  free(packed);
  npuref_plan_destroy(plan);
  return passed ? 0 : 1;
}
