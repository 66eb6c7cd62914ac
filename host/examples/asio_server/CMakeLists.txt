cmake_minimum_required(VERSION 3.25)
project(TenonExampleAsio LANGUAGES CXX)

if(NOT TARGET Tenon::tenon)
  find_package(Tenon REQUIRED)
endif()
find_package(Boost 1.81 REQUIRED)
find_package(Threads REQUIRED)

add_executable(tenon-embed-asio main.cpp)
target_compile_features(tenon-embed-asio PRIVATE cxx_std_20)
target_link_libraries(tenon-embed-asio PRIVATE Tenon::tenon Boost::headers Threads::Threads)
