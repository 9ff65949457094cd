#pragma once

#include <string>

namespace tilec {

/// The folder of both code and tuning records; empty if the user has no home.
std::string cacheFolder();

/// 128 bits of SHA-256, in hexadecimal. It names the folder's entries.
std::string digestOf(std::string_view bytes);

} // namespace tilec
