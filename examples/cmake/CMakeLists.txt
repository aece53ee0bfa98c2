# An operator project's use of the release archive. Configure it with
# -DCMAKE_PREFIX_PATH=<the unpacked archive>.
cmake_minimum_required(VERSION 3.16)
project(npuref_example C CXX)
find_package(npuref 0.1 REQUIRED)
enable_testing()

# Golden data, made again whenever its case changes.
set(case ${CMAKE_CURRENT_SOURCE_DIR}/../sliced_matmul.json)
add_custom_command(OUTPUT golden/manifest.json COMMAND npuref::cli golden ${case} golden DEPENDS ${case})
add_custom_target(golden_data ALL DEPENDS golden/manifest.json)

add_executable(check_outputs check_outputs.cc)
target_link_libraries(check_outputs npuref::npuref)
# The golden's own outputs stand in for a device's, and its inputs for a device that wrote none.
add_test(NAME right COMMAND check_outputs golden golden/output)
add_test(NAME missing COMMAND check_outputs golden golden/input)
set_tests_properties(missing PROPERTIES PASS_REGULAR_EXPRESSION "error: .*y.bin")

add_executable(repack ../embedded/repack.cc)
target_link_libraries(repack npuref::embedded)
add_test(NAME repack COMMAND sh -c [[
  head -c 12288 golden/input/a.bin >image.bin &&
  "$0" convert image.bin image.npr:image --dtype float32 --shape 1,3,32,32 &&
  "$0" convert image.npr want.bin --from NCHW --to NC1HWC0 --cast float16 &&
  ./repack <image.npr | cmp - want.bin]] $<TARGET_FILE:npuref::cli>)
