add_executable(hub_driver driver.cpp)
target_link_libraries(hub_driver PRIVATE tenon_hub)
