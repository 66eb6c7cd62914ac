tenon_add_library(media
  SOURCES exif.cpp image_file.cpp jpeg.cpp png.cpp video_file.cpp webp.cpp
  PUBLIC tenon_vision
  PRIVATE tenon_files JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::webp)
