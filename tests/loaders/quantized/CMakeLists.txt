add_executable(quantized_driver driver.cpp)
target_link_libraries(quantized_driver PRIVATE tenon_quantized tenon_safetensors)

tenon_add_test(quantized SOURCES plane_test.cpp refusals_test.cpp
               LIBRARIES tenon_quantized tenon_safetensors)
