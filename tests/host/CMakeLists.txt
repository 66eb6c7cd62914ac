add_subdirectory(api)
add_subdirectory(cli)
add_subdirectory(server)
