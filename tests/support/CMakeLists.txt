tenon_add_library(testing SOURCES testing.cpp PUBLIC tenon_support GTest::gtest)
target_compile_options(tenon_testing PRIVATE -O0)
