add_subdirectory(api)
add_subdirectory(probe)
add_subdirectory(cli)
