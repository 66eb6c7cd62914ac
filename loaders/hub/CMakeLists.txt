tenon_add_library(hub
  SOURCES cache_contents.cpp cache_file.cpp http.cpp hub_client.cpp hub_settings.cpp
          listing.cpp model_files.cpp partial_blob.cpp repo_cache.cpp repo_name.cpp resolve_model.cpp
          shared_blobs.cpp
  PUBLIC tenon_support
  PRIVATE tenon_files Boost::url CURL::libcurl)
