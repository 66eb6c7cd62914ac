tenon_add_library(explanation
  SOURCES explanation.cpp explanation_json.cpp explanation_text.cpp
  PUBLIC tenon_engine
  PRIVATE nlohmann_json::nlohmann_json)

add_library(tenon SHARED
  boundary.cpp callbacks.cpp disposer.cpp embed.cpp event_buffer.cpp event_queue.cpp files.cpp
  generate.cpp hub.cpp imatrix.cpp inspect.cpp media.cpp memory.cpp merge.cpp model.cpp pin.cpp
  plugin_check.cpp plugins.cpp profile.cpp quantize.cpp reply_format.cpp request.cpp rerank.cpp
  runtime.cpp sampling.cpp settings.cpp statistics.cpp text.cpp vision.cpp)
add_library(Tenon::tenon ALIAS tenon)
tenon_use_unity_build(tenon)
set_target_properties(tenon PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION 1  # TENON_API_MAJOR
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libtenon.map)
target_include_directories(tenon PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_source_files_properties(boundary.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_RELEASE="${PROJECT_VERSION}")
target_link_libraries(tenon PRIVATE
  tenon_adapter_files tenon_calibration tenon_chat tenon_config
  tenon_conformance tenon_convert tenon_explanation tenon_hub tenon_media tenon_model_files
  tenon_pin tenon_plugin_loader tenon_reply tenon_text_assets tenon_vision_files
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Like its plugins it is never unloaded: a model released in a callback is still being freed later.
# macOS never unloads a library that has thread-local variables.
if(APPLE)
  target_link_options(tenon PRIVATE "LINKER:-exported_symbol,_tenon_*")
else()
  target_link_options(tenon PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libtenon.map LINKER:-z,nodelete)
endif()
add_dependencies(tenon tenon-probe)
