if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonReference LANGUAGES CXX)
  find_package(Tenon REQUIRED)
endif()

# The tests make other plugins from the same kernels.
add_library(tenon_reference_ops OBJECT
  attention.cpp experts.cpp latent.cpp matrices.cpp ops.cpp recurrence.cpp rowwise.cpp runs.cpp)
target_compile_options(tenon_reference_ops PRIVATE -ffp-contract=off)
target_link_libraries(tenon_reference_ops PUBLIC Tenon::plugin_api)
set_target_properties(tenon_reference_ops PROPERTIES
  CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)

tenon_add_plugin(reference SOURCES plugin.cpp VERSION ${Tenon_VERSION} EVIDENCE device)
target_link_libraries(tenon-reference PRIVATE tenon_reference_ops)
