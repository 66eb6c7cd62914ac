tenon_add_library(config
  SOURCES adapter_settings.cpp backend_settings.cpp config_value.cpp found_file.cpp
          model_settings.cpp routing_profile.cpp server_settings.cpp setting_values.cpp settings.cpp
          toml_file.cpp user_folders.cpp
  PUBLIC tenon_model
  PRIVATE tenon_files nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
