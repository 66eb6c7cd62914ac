#include "core/text/tokenizer/unicode.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <utf8proc.h>

#include "core/support/utf8.hpp"

namespace tenon::unicode {
namespace {

using CodePoint = utf8proc_int32_t;

CodePoint first_code_point(std::string_view text) {
  CodePoint code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                   static_cast<utf8proc_ssize_t>(text.size()), &code);
  return code;
}

std::string_view last_character(std::string_view text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && utf8::is_continuation(text[begin])) --begin;
  return text.substr(begin);
}

void append_code_point(std::string& out, CodePoint code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  out.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

bool is_space(CodePoint code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool is_word(CodePoint code) {
  const std::string_view category = utf8proc_category_string(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || is_joiner;
}

std::vector<CodePoint> decompose(std::string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<CodePoint> codes;
  codes.reserve(text.size());
  std::array<CodePoint, 18> parts{};  // The most that the standard allows one character.
  for (; !text.empty(); text.remove_prefix(utf8::character_size(text[0]))) {
    const auto count = utf8proc_decompose_char(first_code_point(text), parts.data(), parts.size(),
                                               options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

/// utf8proc would do this too, but in time quadratic in the length of a run of marks.
void sort_marks(std::span<CodePoint> codes) {
  const auto rank = [](CodePoint code) { return utf8proc_get_property(code)->combining_class; };
  std::vector<std::tuple<int, size_t, CodePoint>> marks;  // Of one rank, they keep their order.
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), [&](CodePoint code) { return rank(code) != 0; });
    const auto end = std::ranges::find(run, codes.end(), 0, rank);
    marks.clear();
    for (auto mark = run; mark != end; ++mark) marks.emplace_back(rank(*mark), marks.size(), *mark);
    std::ranges::sort(marks);
    for (const auto& mark : marks) *run++ = std::get<2>(mark);
  }
}

void append_composed(std::string& out, std::span<CodePoint> codes) {
  // utf8proc 2.8 loses this vowel after a Hangul syllable. It composes with nothing, so cut there.
  constexpr CodePoint jungseong_o_yae = 0x11A7;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find(run + 1, codes.end(), jungseong_o_yae);
    const auto count = utf8proc_normalize_utf32(&*run, end - run, options);
    std::for_each(run, run + count, [&](CodePoint code) { append_code_point(out, code); });
    run = end;
  }
}

}  // namespace

size_t leading_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(first_code_point(rest))) {
    rest.remove_prefix(utf8::character_size(rest[0]));
  }
  return text.size() - rest.size();
}

size_t trailing_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(first_code_point(last_character(rest)))) {
    rest.remove_suffix(last_character(rest).size());
  }
  return text.size() - rest.size();
}

bool starts_with_word(std::string_view text) {
  return !text.empty() && is_word(first_code_point(text));
}

bool ends_with_word(std::string_view text) {
  return !text.empty() && starts_with_word(last_character(text));
}

size_t grapheme_size(std::string_view text) {
  utf8proc_int32_t state = 0;
  CodePoint before = first_code_point(text);
  size_t size = utf8::character_size(text[0]);
  for (; size < text.size(); size += utf8::character_size(text[size])) {
    const CodePoint next = first_code_point(text.substr(size));
    if (utf8proc_grapheme_break_stateful(std::exchange(before, next), next, &state)) break;
  }
  return size;
}

std::string normalize(std::string_view text, TokenizerSpec::UnicodeForm form) {
  using enum TokenizerSpec::UnicodeForm;
  std::vector<CodePoint> codes = decompose(text, form == nfkc || form == nfkd);
  sort_marks(codes);
  std::string out;
  if (form == nfc || form == nfkc) {
    append_composed(out, codes);
  } else {
    for (const CodePoint code : codes) append_code_point(out, code);
  }
  return out;
}

std::string lowercase(std::string_view text) {
  constexpr CodePoint dotted_capital_i = 0x130;  // The one letter whose lower case is two.
  constexpr CodePoint dot_above = 0x307;
  std::string out;
  for (; !text.empty(); text.remove_prefix(utf8::character_size(text[0]))) {
    const CodePoint code = first_code_point(text);
    append_code_point(out, utf8proc_tolower(code));
    if (code == dotted_capital_i) append_code_point(out, dot_above);
  }
  return out;
}

}  // namespace tenon::unicode
