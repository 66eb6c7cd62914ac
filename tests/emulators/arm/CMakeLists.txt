# Cross-compiles the CPU plugins and cpu_driver for AArch64. ARM_ROOT is the folder `arm64` that
# scripts/emulator-files.sh makes.
cmake_minimum_required(VERSION 3.25)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH ${ARM_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${ARM_ROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${ARM_ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
project(Tenon VERSION 0.0.0 LANGUAGES CXX)

# The parts find their headers below this.
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
set(TENON_WERROR ON)
set(TENON_GPU OFF)
include(GNUInstallDirs)
include(${PROJECT_SOURCE_DIR}/cmake/BuildSettings.cmake)

# The main build's own also checks the layers, which needs the whole tree.
function(tenon_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(tenon_${name} STATIC EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_include_directories(tenon_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(tenon_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

find_package(Threads REQUIRED)
find_package(FastFloat REQUIRED NO_CMAKE_FIND_ROOT_PATH)  # Only headers, so the host's copy serves.
find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
include_directories(SYSTEM ${ARM_ROOT}/usr/include/aarch64-linux-gnu)
add_link_options(LINKER:-rpath-link,${hwloc_LIBRARY_DIRS})

foreach(part abi plugin-api plugins)
  add_subdirectory(${PROJECT_SOURCE_DIR}/${part} ${part})
endforeach()
foreach(part support graph runtime models engine/model conformance)
  add_subdirectory(${PROJECT_SOURCE_DIR}/core/${part} core/${part})
endforeach()

set(support ${PROJECT_SOURCE_DIR}/tests/support)
add_executable(cpu_driver
  ../cpu_driver.cpp ${support}/test_backends.cpp ${support}/tiny_checkpoint.cpp)
target_link_libraries(cpu_driver PRIVATE tenon_conformance tenon_model tenon_plugin_api)
target_compile_definitions(cpu_driver PRIVATE
  TENON_BUILT_PLUGINS="${TENON_PLUGIN_OUTPUT_DIRECTORY}" TENON_TEST_PLUGINS="")

add_executable(print_features
  ../print_features.cpp ${PROJECT_SOURCE_DIR}/loaders/plugins/machine.cpp)
target_link_libraries(print_features PRIVATE tenon_support)
