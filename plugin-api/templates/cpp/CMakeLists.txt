cmake_minimum_required(VERSION 3.25)
project(ExampleCpp VERSION 0.1.0 LANGUAGES CXX)

find_package(Tenon REQUIRED)

# Builds libtenon-example-cpp.so, and writes its manifest, example-cpp.toml.
tenon_add_plugin(example-cpp SOURCES plugin.cpp)
target_link_libraries(tenon-example-cpp PRIVATE Tenon::plugin_api)
