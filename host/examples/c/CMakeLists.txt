cmake_minimum_required(VERSION 3.25)
project(TenonExampleC LANGUAGES C)

if(NOT TARGET Tenon::tenon)
  find_package(Tenon REQUIRED)
endif()

add_executable(tenon-embed-c main.c)
target_compile_features(tenon-embed-c PRIVATE c_std_99)
target_link_libraries(tenon-embed-c PRIVATE Tenon::tenon)
