#include "tools/cli/workload.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "tools/cli/size_lists.h"
#include "tools/cli/units.h"

namespace opsel::cli {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxProblems = 1'000'000;
constexpr std::uint64_t kMaxCount = 1'000'000'000'000'000'000;

std::string from_utf16(std::string bytes, const std::string& path) {
  std::string text(bytes.size() * 2, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) throw BadInput(path + " is not valid UTF-16: save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

std::string read_text(const std::string& path) {
  std::ifstream named;
  if (path != "-") named.open(path, std::ios::binary);
  std::istream& file = path == "-" ? std::cin : named;
  std::string bytes;
  std::array<char, 65536> block{};
  while (file && bytes.size() <= kMaxFileBytes) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (bytes.size() > kMaxFileBytes) {
    throw BadInput(fmt::format("{} is larger than {}, the limit for a workload", path,
                               format_bytes(kMaxFileBytes)));
  }
  if (!file.eof()) {
    throw BadInput(fmt::format("cannot read {}: {}", path, std::generic_category().message(errno)));
  }
  const bool is_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  return is_utf16 ? from_utf16(std::move(bytes), path) : bytes;
}

// What editors and word processors put in place of plain characters. A byte order mark can start
// any line, once files have been joined.
constexpr std::array<std::pair<std::string_view, char>, 3> kLookalikes{
    {{"\uFEFF", ' '}, {"\u00A0", ' '}, {"\u00D7", 'x'}}};

// In lower case, with one space after each word and none around '='.
std::string tidied(std::string_view line) {
  std::string text;
  while (!line.empty()) {
    char c = static_cast<char>(std::tolower(static_cast<unsigned char>(line.front())));
    std::size_t length = 1;
    for (const auto& [lookalike, plain] : kLookalikes) {
      if (line.starts_with(lookalike)) std::tie(c, length) = std::pair(plain, lookalike.size());
    }
    line.remove_prefix(length);
    if (std::isspace(static_cast<unsigned char>(c)) != 0) c = ' ';
    if (c == ' ' && (text.empty() || text.back() == ' ' || text.back() == '=')) continue;
    if (c == '=' && text.ends_with(' ')) text.pop_back();
    text += c;
  }
  if (!text.empty() && text.back() != ' ') text += ' ';
  return text;
}

// Removes the word count=N from a tidied line, and returns N.
std::uint64_t take_count(std::string& line) {
  constexpr std::string_view kWord = " count=";
  line.insert(0, " ");
  const std::size_t start = line.find(kWord);
  if (start == std::string::npos) return 1;
  const std::size_t end = line.find(' ', start + 1);
  const std::string value = line.substr(start + kWord.size(), end - start - kWord.size());
  line.erase(start, end - start);
  if (line.find(kWord) != std::string::npos) throw BadInput("count is given twice");
  const std::optional<std::uint64_t> count = parse_whole_number(value);
  if (count && *count >= 1 && *count <= kMaxCount) return *count;
  throw BadInput(fmt::format("count needs plain digits, from 1 to 10^18, not '{:.40}'", value));
}

class Reader {
 public:
  void add_line(std::string_view line, const std::string& origin) {
    try {
      add_problems(line, origin);
    } catch (const std::runtime_error& error) {
      throw BadInput(origin + error.what());
    }
  }

  void add_file(const std::string& path) {
    const std::string text = read_text(path);
    std::string_view rest = text;
    for (std::size_t number = 1; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
      if (!line.empty()) add_line(line, fmt::format("{}:{}: ", path, number));
      rest.remove_prefix(line.size());
      rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
    }
  }

  std::vector<Entry> finish() && { return std::move(entries_); }

 private:
  void add_problems(std::string_view line, const std::string& origin) {
    if (line.size() > kMaxLineBytes) {
      throw BadInput(fmt::format("the line is longer than {}", format_bytes(kMaxLineBytes)));
    }
    if (line.find('\0') != std::string::npos) {
      throw BadInput("this is not text: a workload is UTF-8, or UTF-16 with a byte order mark");
    }
    std::string words = tidied(line.substr(0, line.find('#')));
    if (words.empty()) return;
    const std::uint64_t count = take_count(words);
    for (const std::string& text : expand_size_lists(words)) add({Problem(text), count, origin});
  }

  void add(Entry entry) {
    const auto [known, is_new] = positions_.try_emplace(entry.problem.key(), entries_.size());
    if (!is_new) {
      std::uint64_t& count = entries_[known->second].count;
      count = std::min(count + entry.count, kMaxCount);
    } else if (entries_.size() < kMaxProblems) {
      entries_.push_back(std::move(entry));
    } else {
      throw BadInput(fmt::format("a workload may have at most {} problems", kMaxProblems));
    }
  }

  std::vector<Entry> entries_;
  std::unordered_map<std::string, std::size_t> positions_;
};

}  // namespace

std::vector<Entry> read_workload(const Settings& settings) {
  if (std::error_code too_long;
      settings.problem_words.size() == 1 &&
      std::filesystem::is_regular_file(settings.problem_words[0], too_long)) {
    throw BadInput(
        fmt::format("to read the workload {0}, write -f {0}", settings.problem_words[0]));
  }
  Reader reader;
  std::string words;
  for (const std::string& word : settings.problem_words) words += word + ' ';
  reader.add_line(words, "");
  for (const std::string& path : settings.workloads) reader.add_file(path);
  std::vector<Entry> entries = std::move(reader).finish();
  if (!entries.empty()) return entries;
  if (settings.workloads.empty()) throw BadInput("give a problem, or a workload with -f");
  throw BadInput(settings.workloads.front() + " has no problems in it");
}

bool runs_cold(const Entry& entry, const Settings& settings) {
  // A problem that a model runs many times meets other weights each time, or after many others.
  return settings.cold || (entry.count > 1 && !settings.hot);
}

}  // namespace opsel::cli
