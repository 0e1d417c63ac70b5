#include "tools/cli/size_lists.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "tools/cli/settings.h"
#include "tools/cli/units.h"

namespace opsel::cli {
namespace {

constexpr std::size_t kMaxProblemsPerLine = 4096;
constexpr std::size_t kMaxExpandedBytes = std::size_t{64} << 20;
constexpr std::uint64_t kMaxSize = std::uint64_t{1} << 62;

std::uint64_t parse_size(std::string_view text) {
  const std::optional<std::uint64_t> size = parse_whole_number(text);
  if (size && *size <= kMaxSize) return *size;
  throw BadInput(
      fmt::format("'{:.40}' in brackets is not a size: write [1,8,24] or [1..512]", text));
}

void add_sizes(std::string_view item, std::set<std::uint64_t>& sizes) {
  const std::size_t dots = item.find("..");
  const std::uint64_t first = parse_size(item.substr(0, dots));
  const std::uint64_t last = dots == std::string::npos ? first : parse_size(item.substr(dots + 2));
  if (last < first) throw BadInput(fmt::format("the range {} runs backwards", item));
  sizes.insert({first, last});
  for (std::uint64_t size = std::bit_ceil(first); size < last; size *= 2) sizes.insert(size);
}

std::vector<std::uint64_t> parse_list(std::string_view list) {
  std::set<std::uint64_t> sizes;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    add_sizes(list.substr(start, end - start), sizes);
    start = end + 1;
  }
  return {sizes.begin(), sizes.end()};
}

// A line cut at its brackets.
class Pattern {
 public:
  explicit Pattern(std::string_view line) : tail_(line) {
    for (std::size_t open = tail_.find('['); open != std::string::npos; open = tail_.find('[')) {
      const std::size_t close = tail_.find(']', open);
      if (close == std::string::npos) throw BadInput("a [ has no ]");
      const std::string_view inside = tail_.substr(open + 1, close - open - 1);
      slots_.push_back({tail_.substr(0, open), list_for(std::string(inside))});
      tail_.remove_prefix(close + 1);
    }
    for (const auto& [name, list] : names_) {
      if (lists_[list].empty()) {
        throw BadInput(fmt::format("[{0:.40}] has no sizes: write [{0:.40}=1..512] once", name));
      }
    }
  }

  std::size_t combinations() const {
    std::size_t count = 1;
    for (const auto& list : lists_) count = std::min(count * list.size(), kMaxProblemsPerLine + 1);
    return count;
  }

  std::string fill(std::size_t combination) const {
    std::vector<std::uint64_t> sizes(lists_.size());
    for (std::size_t i = lists_.size(); i-- > 0; combination /= lists_[i].size()) {
      sizes[i] = lists_[i][combination % lists_[i].size()];
    }
    std::string text;
    for (const Slot& slot : slots_) text += fmt::format("{}{}", slot.before, sizes[slot.list]);
    return text.append(tail_);
  }

 private:
  struct Slot {
    std::string_view before;
    std::size_t list;
  };

  std::size_t list_for(std::string inside) {
    std::erase(inside, ' ');
    if (inside.empty() || std::isalpha(static_cast<unsigned char>(inside.front())) == 0) {
      lists_.push_back(parse_list(inside));
      return lists_.size() - 1;
    }
    const std::size_t equals = inside.find('=');
    const auto [named, is_new] = names_.try_emplace(inside.substr(0, equals), lists_.size());
    if (is_new) lists_.emplace_back();
    if (equals != std::string::npos) {
      std::vector<std::uint64_t>& list = lists_[named->second];
      if (!list.empty()) throw BadInput(fmt::format("[{:.40}] is given sizes twice", named->first));
      list = parse_list(std::string_view(inside).substr(equals + 1));
    }
    return named->second;
  }

  std::vector<Slot> slots_;
  std::string_view tail_;
  std::vector<std::vector<std::uint64_t>> lists_;
  std::map<std::string, std::size_t> names_;
};

}  // namespace

std::vector<std::string> expand_size_lists(std::string_view line) {
  const Pattern pattern(line);
  const std::size_t count = pattern.combinations();
  if (count > kMaxProblemsPerLine || count * line.size() > kMaxExpandedBytes) {
    throw BadInput(fmt::format("the lists give more than the limit of {} problems, or {}, a line",
                               kMaxProblemsPerLine, format_bytes(kMaxExpandedBytes)));
  }
  std::vector<std::string> problems;
  problems.reserve(count);
  for (std::size_t i = 0; i < count; ++i) problems.push_back(pattern.fill(i));
  return problems;
}

}  // namespace opsel::cli
