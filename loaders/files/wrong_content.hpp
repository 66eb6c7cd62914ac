#pragma once

#include <string_view>

#include "loaders/files/file.hpp"

// Says what a file holds when that is not what its name promises, which is most often because a
// download saved a server's answer in its place.

namespace tenon {

/// Fails if `text`, all of the file `name`, is a web page, a server's error message, or a pointer
/// to the real file.
void refuse_failed_download(std::string_view text, std::string_view name);

/// For a file whose first bytes are not those of `format` ("a GGUF file"). Fails if they are those
/// of a failed download, of another format, or of text. Otherwise the caller reports the mismatch.
void refuse_wrong_content(const File& file, std::string_view format);

}  // namespace tenon
