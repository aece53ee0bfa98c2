// Compares a folder of device outputs with a golden folder, from C++ through
// the C ABI.

#include <iostream>
#include <memory>

#include "npuref/capi/c_api.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: check_outputs GOLDEN DEVICE\n";
    return 2;
  }
  const char* const words[] = {"compare", argv[1], argv[2]};
  npuref_report* report = nullptr;
  if (npuref_command(words, 3, &report) != NPUREF_OK) {
    std::cerr << "error: " << npuref_last_error() << "\n";
    return 2;
  }
  const std::shared_ptr<npuref_report> owner(report, npuref_report_destroy);
  std::cout << npuref_report_text(report);
  return npuref_report_passed(report) != 0 ? 0 : 1;
}
