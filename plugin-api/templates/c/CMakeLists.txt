cmake_minimum_required(VERSION 3.25)
project(ExampleC VERSION 0.1.0 LANGUAGES C)

find_package(Tenon REQUIRED)

# Builds libtenon-example-c.so against Tenon::abi, and writes its manifest, example-c.toml.
tenon_add_plugin(example-c SOURCES plugin.c)
target_compile_features(tenon-example-c PRIVATE c_std_11)
target_link_libraries(tenon-example-c PRIVATE m)
