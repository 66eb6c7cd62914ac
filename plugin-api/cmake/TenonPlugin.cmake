# tenon_add_plugin(<name> SOURCES <file>...
#                  [VERSION <version>]             default: the project's
#                  [GROUP <name>]                  a name that selects the best of several builds
#                  [PRIORITY <number>]             higher is tried first; default 0: only where named
#                  [EVIDENCE compiled|emulated|device]   what was really run; default: compiled
#                  [CPU_FEATURES <feature>...]     checked before any of the library's code runs
#                  [TUNE_PREFILL <option>=<default>,<value>...]   options that the host sets by timing
#                  [TUNE_DECODE <option>=<default>,<value>...])
#
# Builds libtenon-<name>.so and its manifest <name>.toml, as the target tenon-<name>, in
# TENON_PLUGIN_OUTPUT_DIRECTORY or else the current build folder. It links Tenon::abi; a plugin in
# C++ also links Tenon::plugin_api.
function(tenon_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VERSION;GROUP;PRIORITY;EVIDENCE"
                        "SOURCES;CPU_FEATURES;TUNE_PREFILL;TUNE_DECODE")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tenon_add_plugin: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT name MATCHES "^[a-z0-9][a-z0-9_-]*$")
    message(FATAL_ERROR "tenon_add_plugin: '${name}' may hold only a-z, 0-9, '_' and '-'")
  endif()
  set(VERSION "${PROJECT_VERSION}")
  set(GROUP "${name}")
  set(PRIORITY 0)
  set(EVIDENCE compiled)
  foreach(key VERSION GROUP PRIORITY EVIDENCE)
    if(DEFINED arg_${key})
      set(${key} "${arg_${key}}")
    endif()
  endforeach()
  if(VERSION STREQUAL "")
    message(FATAL_ERROR "tenon_add_plugin: give a VERSION, here or in project()")
  endif()
  set(folder "${TENON_PLUGIN_OUTPUT_DIRECTORY}")
  if(NOT folder)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  set(target tenon-${name})
  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE Tenon::abi)
  target_compile_definitions(${target} PRIVATE
    TENON_PLUGIN_NAME="${name}" TENON_PLUGIN_VERSION="${VERSION}")
  # A multiply and an add must not be fused in one kernel and left apart in another.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off>)
  # Only the entry point is exported. A template instance compiled for this plugin's instruction
  # set could otherwise stand in for another library's.
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-exported_symbol,_tenon_backend_entry)
  else()
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
  endif()
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "$<1:${folder}>"  # The expression stops a folder per configuration.
    TENON_MANIFEST "${folder}/${name}.toml")

  # The manifest states the version of the headers that the library is compiled against.
  get_target_property(includes Tenon::abi INTERFACE_INCLUDE_DIRECTORIES)
  list(GET includes 0 headers)
  string(REGEX REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1" headers "${headers}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${headers}/tenon/abi/base.h")
  file(READ "${headers}/tenon/abi/base.h" base)
  string(REGEX MATCH "TENON_ABI_MAJOR ([0-9]+)\n#define TENON_ABI_MINOR ([0-9]+)" _ "${base}")
  set(abi "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}")

  list(TRANSFORM arg_CPU_FEATURES REPLACE ".+" "\"\\0\"")
  list(JOIN arg_CPU_FEATURES ", " features)
  set(tunables "")
  foreach(table TUNE_PREFILL TUNE_DECODE)
    if(arg_${table})
      string(REPLACE "," "\", \"" options "${arg_${table}}")
      list(TRANSFORM options REPLACE "^([^=]+)=(.*)$" "\\1 = [\"\\2\"]\n")
      string(TOLOWER ${table} table)
      string(CONCAT tunables "${tunables}" "\n[${table}]\n" ${options})
    endif()
  endforeach()
  file(GENERATE OUTPUT "${folder}/${name}.toml" CONTENT "format = 1
name = \"${name}\"
group = \"${GROUP}\"
version = \"${VERSION}\"
abi = \"${abi}\"
library = \"$<TARGET_FILE_NAME:${target}>\"
architecture = \"${CMAKE_SYSTEM_PROCESSOR}\"
cpu_features = [${features}]
priority = ${PRIORITY}
evidence = \"${EVIDENCE}\"
${tunables}")
endfunction()
