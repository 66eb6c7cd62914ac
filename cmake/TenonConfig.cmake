# find_package(Tenon) gives:
#
#   Tenon::tenon         libtenon, to run models inside a program
#   Tenon::abi           the backend ABI's C headers
#   Tenon::plugin_api    the C++ helpers for a backend
#   tenon_add_plugin()   builds a backend and its manifest
#
# None of them needs a library that the host was built with.

include("${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TenonPlugin.cmake")
