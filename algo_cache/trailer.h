#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace opsel::cache {

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::size_t kMaxCacheBytes = std::size_t{1} << 30;

// The end of a cache in every format version. The FlatBuffers verifier checks structure only, and
// passes most flipped bits. It comes last so that FlatBuffers tools read the file as it is.
struct Trailer {
  std::uint32_t length;  // Of the whole cache.
  std::uint32_t version;
  std::uint64_t checksum;  // XXH3 of every byte before it.
};
static_assert(sizeof(Trailer) == 16 && std::endian::native == std::endian::little);

// Both take a whole cache, which is at least as long as a trailer.
Trailer trailer_of(std::string_view cache);
std::uint64_t checksum_of(std::string_view cache);

}  // namespace opsel::cache
