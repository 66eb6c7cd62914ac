tenon_add_library(quantized
  SOURCES awq_gptq.cpp compressed_tensors.cpp convert_quantized.cpp fp8.cpp grouped_matrix.cpp
          modelopt.cpp module.cpp mxfp4.cpp nvfp4.cpp packed_experts.cpp plane.cpp transposed_plane.cpp
  PUBLIC tenon_files
  PRIVATE tenon_graph tenon_metadata)
