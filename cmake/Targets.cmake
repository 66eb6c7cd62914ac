# tenon_use_unity_build(<target>)
#
# Compiles and lints a target's sources in batches, which parse their headers and instantiate their
# templates once. So the names in unnamed namespaces must differ among a target's files.
function(tenon_use_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TENON_UNITY} UNITY_BUILD_BATCH_SIZE 12)
  if(TENON_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # It takes an included source for a header.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
  endif()
endfunction()

# tenon_add_library(<name> SOURCES <file>... [PUBLIC <library>...] [PRIVATE <library>...])
#
# One part of the host, as the static library tenon_<name>. Headers are included by their path from
# the root. Configuring fails if the part links one from a layer above its own.
function(tenon_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(tenon_${name} STATIC ${arg_SOURCES})
  tenon_use_unity_build(tenon_${name})
  target_include_directories(tenon_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(tenon_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  set(layers core loaders host tests)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(TENON_FUZZ AND folder MATCHES "^(core/(graph|models|support|text)|loaders|host/server)")
    target_compile_options(tenon_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  string(REGEX MATCH "^[^/]+" layer ${folder})
  list(FIND layers ${layer} height)
  set_target_properties(tenon_${name} PROPERTIES TENON_LAYER ${height})
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]]
                                           CALL tenon_check_layer tenon_${name})")
endfunction()

function(tenon_check_layer target)
  get_target_property(height ${target} TENON_LAYER)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    if(TARGET ${library})
      get_target_property(other ${library} TENON_LAYER)
      if(other GREATER height)
        message(FATAL_ERROR "${target} links ${library}, which is in a layer above it")
      endif()
    endif()
  endforeach()
endfunction()

# tenon_linked_libraries(<target> <variable>)
#
# This project's libraries that the target links, directly or through a static one.
function(tenon_linked_libraries target variable)
  set(found)
  set(pending ${target})
  while(pending)
    list(POP_FRONT pending current)
    get_property(own TARGET ${current} PROPERTY LINK_LIBRARIES)
    get_property(passed_on TARGET ${current} PROPERTY INTERFACE_LINK_LIBRARIES)
    # A name may be inside a generator expression, such as $<LINK_ONLY:name>.
    string(REGEX MATCHALL "[A-Za-z0-9_-]+(::[A-Za-z0-9_-]+)?" names "${own};${passed_on}")
    foreach(name IN LISTS names)
      if(NOT TARGET ${name})
        continue()
      endif()
      get_target_property(library ${name} NAME)  # Of an alias, this is the real name.
      get_target_property(imported ${library} IMPORTED)
      get_target_property(type ${library} TYPE)
      if(imported OR library IN_LIST found)
        continue()
      endif()
      list(APPEND found ${library})
      if(NOT type STREQUAL "SHARED_LIBRARY")
        list(APPEND pending ${library})
      endif()
    endforeach()
  endwhile()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()
