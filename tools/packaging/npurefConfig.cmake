# find_package(npuref) gives these targets:
#   npuref::npuref    the C ABI, a shared library
#   npuref::embedded  the embedded profile, a static library for C++20
#   npuref::cli       the command line, for add_custom_command and add_test

get_filename_component(_npuref "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET npuref::npuref)
  add_library(npuref::npuref SHARED IMPORTED)
  set_target_properties(npuref::npuref PROPERTIES
    IMPORTED_LOCATION "${_npuref}/lib/libnpuref.so.1"
    IMPORTED_SONAME libnpuref.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_npuref}/include")

  add_library(npuref::embedded STATIC IMPORTED)
  set_target_properties(npuref::embedded PROPERTIES
    IMPORTED_LOCATION "${_npuref}/lib/libnpuref_embedded.a"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_npuref}/include"
    INTERFACE_LINK_LIBRARIES m)

  add_executable(npuref::cli IMPORTED)
  set_target_properties(npuref::cli PROPERTIES IMPORTED_LOCATION "${_npuref}/bin/npuref")
endif()

unset(_npuref)
