tenon_add_library(plugin_loader
  SOURCES catalog.cpp library.cpp loaded_libraries.cpp machine.cpp manifest.cpp plugin_loader.cpp
          plugin_registry.cpp plugin_store.cpp probe_cache.cpp probe_process.cpp probe_verdict.cpp
          selection.cpp trial.cpp tuner.cpp tuning_cache.cpp
  PUBLIC tenon_config
  PRIVATE tenon_conformance tenon_files Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_plugin_loader PRIVATE TENON_HOST_VERSION="${PROJECT_VERSION}")
