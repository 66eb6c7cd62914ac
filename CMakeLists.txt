cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 1.0.0 DESCRIPTION "A runtime for language models" LANGUAGES C CXX ASM)

option(TENON_BUILD_TESTS "Build the tests" OFF)
option(TENON_WERROR "Treat warnings as errors" OFF)
option(TENON_UNITY "Compile the host in batches of files, which is quicker from scratch" ON)
option(TENON_FUZZ "Guide libFuzzer through the parsers; needs Clang" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(abi)
add_subdirectory(plugin-api)
add_subdirectory(plugins)
add_subdirectory(core)
add_subdirectory(loaders)
add_subdirectory(host)

include(cmake/Install.cmake)
include(cmake/Packaging.cmake)

if(TENON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
