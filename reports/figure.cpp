#include "reports/figure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "reports/markup.hpp"

namespace mambacheck {
namespace {

class Figure {
 public:
  explicit Figure(const ErrorMap& map) : map_(map), worst_(map.ratios[0].size(), kLowest) {
    for (const std::vector<double>& row : map.ratios) {
      for (std::size_t c = 0; c < row.size(); ++c) worst_[c] = std::max(worst_[c], power(row[c]));
    }
    top_ = std::max(1, static_cast<int>(std::ceil(std::ranges::max(worst_))));
  }

  [[nodiscard]] std::string svg() const {
    return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img">{}{}{}</svg>)", kLeft + kWidth + 20,
                       bottom() + 22, curve(), cells(), token_axis());
  }

 private:
  static constexpr double kLeft = 60, kWidth = 840, kTop = 10, kHeight = 110, kMapTop = 132;
  static constexpr double kLowest = -2, kHighest = 8;  // powers of ten

  static double power(double ratio) {
    return ratio > 0 ? std::clamp(std::log10(ratio), kLowest, kHighest) : kLowest;
  }
  static std::string label(double x, double y, const char* side, const std::string& text) {
    return fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)", x, y, side, text);
  }
  [[nodiscard]] double y_of(double at) const {
    return std::round(kTop + kHeight * (top_ - at) / (top_ - kLowest));
  }
  [[nodiscard]] double x_of(double token) const {
    return std::round(kLeft + kWidth * std::min(token / static_cast<double>(map_.tokens), 1.0));
  }
  [[nodiscard]] double edge(std::size_t column) const {
    return x_of(static_cast<double>(column) * map_.tokens_per_column);
  }
  [[nodiscard]] double row_height() const { return map_.ratios.size() > 4 ? 12 : 18; }
  [[nodiscard]] double bottom() const { return kMapTop + row_height() * map_.ratios.size(); }

  [[nodiscard]] std::string curve() const {
    std::string text;
    for (int at = static_cast<int>(kLowest); at <= top_; at += top_ > 3 ? 2 : 1) {
      text += fmt::format(R"(<line class="{0}" x1="{1}" x2="{2}" y1="{3}" y2="{3}"/>)",
                          at == 0 ? "limit" : "", kLeft, kLeft + kWidth, y_of(at));
      text += label(kLeft - 6, y_of(at) + 4, "end", at == 0 ? "limit" : fmt::format("1e{}", at));
    }
    text += fmt::format(R"(<path class="curve" d="M{} {})", kLeft, y_of(worst_[0]));
    for (std::size_t c = 0; c < worst_.size(); ++c)
      text += fmt::format("V{}H{}", y_of(worst_[c]), edge(c + 1));
    return text + R"("/>)";
  }

  // A cell is a thick stroke, and those of one shade make one path, which keeps a page of hundreds
  // of maps light.
  [[nodiscard]] std::string cells() const {
    std::string text;
    std::map<std::pair<bool, long>, std::string> strokes;  // by failure, and opacity in tenths
    for (std::size_t r = 0; r < map_.ratios.size(); ++r) {
      const double middle = kMapTop + row_height() * (static_cast<double>(r) + 0.5);
      text += label(kLeft - 6, middle + 4, "end",
                    map_.heads > 1 ? fmt::format("head {}", r * map_.heads_per_row) : "all");
      for (std::size_t c = 0; c < worst_.size(); ++c) {
        const double ratio = std::max(map_.ratios[r][c], 0.0);
        const double opacity = ratio > 1 ? 0.35 + 0.65 * power(ratio) / top_ : 0.25 + 0.5 * ratio;
        strokes[{ratio > 1, std::lround(10 * opacity)}] +=
            fmt::format("M{} {}H{}", edge(c), middle, edge(c + 1));
      }
    }
    for (const auto& [shade, path] : strokes) {
      text +=
          fmt::format(R"(<path class="{}" stroke-width="{}" stroke-opacity="{}" d="{}"/>)",
                      shade.first ? "over" : "within", row_height() - 1, shade.second / 10.0, path);
    }
    return text;
  }

  // Chunks are powers of two, so the ticks are too.
  [[nodiscard]] std::string token_axis() const {
    std::string text = label(kLeft - 14, bottom() + 16, "end", "token");
    std::int64_t tick = 1;
    while (map_.tokens / tick > 12) tick *= 2;
    for (std::int64_t i = 0; i <= (map_.tokens - 1) / tick; ++i) {
      const double x = x_of(static_cast<double>(i * tick));
      text += fmt::format(R"(<line class="limit" x1="{0}" x2="{0}" y1="{1}" y2="{2}"/>)", x,
                          bottom(), bottom() + 4);
      text += label(x, bottom() + 16, "middle", std::to_string(i * tick));
    }
    return text;
  }

  const ErrorMap& map_;
  std::vector<double> worst_;  // in each column, as a power of ten
  int top_ = 1;
};

}  // namespace

std::string render_figure(const ErrorMap& map) {
  return fmt::format(
      "<figure>{}\n<figcaption>The worst error of {} over its limit, along the sequence and by "
      "head. Red is over the limit.</figcaption></figure>\n",
      Figure(map).svg(), escaped(map.tensor));
}

}  // namespace mambacheck
