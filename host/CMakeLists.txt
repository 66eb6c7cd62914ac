add_subdirectory(api)
add_subdirectory(probe)
add_subdirectory(server)
add_subdirectory(cli)

if(TENON_BUILD_TESTS)
  add_subdirectory(examples)
endif()
