if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonReference LANGUAGES CXX)
  find_package(Tenon REQUIRED)
endif()

tenon_add_plugin(reference
  SOURCES attention.cpp ops.cpp plugin.cpp
  VERSION ${Tenon_VERSION} EVIDENCE device)
target_link_libraries(tenon-reference PRIVATE Tenon::plugin_api)
