#include "reports/markup.hpp"

#include <algorithm>

namespace mambacheck {
namespace {

// The length of a character at the start of `text` that XML forbids, or that controls a display.
std::size_t unfit_length(std::string_view text) {
  const auto within = [&](std::string_view low, std::string_view high) {
    const std::string_view start = text.substr(0, low.size());
    return low <= start && start <= high;
  };
  if (static_cast<unsigned char>(text[0]) < 0x20) return text[0] == '\n' ? 0 : 1;
  if (text[0] == 0x7f) return 1;
  if (within("\xc2\x80", "\xc2\x9f")) return 2;
  if (within("\xef\xbf\xbe", "\xef\xbf\xbf")) return 3;
  const bool reorders = (text.starts_with("\xe2\x80") || text.starts_with("\xe2\x81")) &&
                        text.size() > 2 &&
                        (text[1] == '\x80' ? text[2] >= '\xaa' && text[2] <= '\xae'
                                           : text[2] >= '\xa6' && text[2] <= '\xa9');
  return reorders ? 3 : 0;
}

}  // namespace

std::string cleaned(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t unfit = unfit_length(text);
    clean += unfit > 0 ? '?' : text[0];
    text.remove_prefix(std::max<std::size_t>(unfit, 1));
  }
  return clean;
}

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string safe;
  for (const char c : cleaned(text)) {
    if (const std::size_t special = kSpecial.find(c); special != std::string_view::npos) {
      safe += kEntities.at(special);
    } else {
      safe += c;
    }
  }
  return safe;
}

}  // namespace mambacheck
