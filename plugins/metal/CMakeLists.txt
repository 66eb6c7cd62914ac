if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonMetal LANGUAGES CXX ASM)
  include(../gpu/cmake/Standalone.cmake)
endif()

# The tests run this source on any system.
set(shaders ${CMAKE_CURRENT_BINARY_DIR}/shaders.metal)
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/dialect.hpp ${TENON_KERNEL_HEADERS}
            ${CMAKE_CURRENT_SOURCE_DIR}/kernels.metal)
add_custom_command(OUTPUT ${shaders}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DOUTPUT=${shaders}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/join_sources.cmake
  DEPENDS ${sources} join_sources.cmake
  VERBATIM)
add_custom_target(tenon_metal_shaders DEPENDS ${shaders})

find_path(TENON_METAL_CPP Metal/Metal.hpp PATH_SUFFIXES metal-cpp metal_cpp)
if(NOT APPLE OR NOT TENON_METAL_CPP)
  message(STATUS "Tenon: the Metal plugin is left out: it needs macOS and metal-cpp (TENON_METAL_CPP)")
  return()
endif()

tenon_add_plugin(metal SOURCES plugin.cpp VERSION ${Tenon_VERSION} PRIORITY 100 EVIDENCE compiled)
tenon_embed(tenon-metal kernels ${shaders})
add_dependencies(tenon-metal tenon_metal_shaders)
target_include_directories(tenon-metal SYSTEM PRIVATE ${TENON_METAL_CPP})
target_link_libraries(tenon-metal PRIVATE tenon_gpu "-framework Foundation" "-framework Metal")
