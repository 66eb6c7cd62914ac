# Cross-compiles the host, the CPU plugins and cpu_driver for AArch64. ARM_ROOT is the folder `arm64`
# that scripts/emulator-files.sh makes.
cmake_minimum_required(VERSION 3.25)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_SYSROOT ${ARM_ROOT})
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${ARM_ROOT})
set(ENV{PKG_CONFIG_LIBDIR}
    ${ARM_ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${ARM_ROOT}/usr/share/pkgconfig)
project(TenonForArm LANGUAGES C CXX)

set(CMAKE_BUILD_TYPE Release)
set(TENON_WERROR ON)
set(TENON_GPU OFF)
add_link_options(
  LINKER:-rpath-link,${ARM_ROOT}/usr/lib/aarch64-linux-gnu:${ARM_ROOT}/lib/aarch64-linux-gnu)
add_subdirectory(../../.. tenon)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${Tenon_BINARY_DIR}/bin)
get_directory_property(plugins DIRECTORY ${Tenon_SOURCE_DIR} DEFINITION TENON_PLUGIN_OUTPUT_DIRECTORY)
set(support ${Tenon_SOURCE_DIR}/tests/support)
add_executable(cpu_driver
  ../cpu_driver.cpp ${support}/test_backends.cpp ${support}/tiny_checkpoint.cpp)
target_compile_options(cpu_driver PRIVATE -ffp-contract=off)
target_link_libraries(cpu_driver PRIVATE tenon_conformance tenon_model tenon_plugin_api)
target_compile_definitions(cpu_driver PRIVATE TENON_BUILT_PLUGINS="${plugins}" TENON_TEST_PLUGINS="")

add_executable(print_features ../print_features.cpp)
target_link_libraries(print_features PRIVATE tenon_plugin_loader)
