// How a TopView looks.

#include <fmt/core.h>

#include <algorithm>

#include "cli/shared/terminal.hpp"
#include "cli/shared/wording.hpp"
#include "cli/top/view.hpp"

namespace libprof::cli {
namespace {

constexpr std::string_view plain = "";
constexpr std::string_view bold = "\x1b[1m";
constexpr std::string_view reversed = "\x1b[7m";
constexpr std::string_view red = "\x1b[31m";
constexpr std::string_view green = "\x1b[32m";

double percent_in(const ProfileEvent& event, Weight weight) {
  return 100.0 * static_cast<double>(weight.period) /
         static_cast<double>(std::max<uint64_t>(event.total.period, 1));
}

std::string heading_of(std::string_view key) {
  return key == "tid" ? "Thread" : describe_key(key).heading;
}

}  // namespace

std::string TopView::percent(Weight weight) const {
  return fmt::format("{:8.2f}% ", percent_in(profile_->events()[event_], weight));
}

/// The first is the heading.
std::vector<std::string> TopView::table_lines(size_t first, size_t count, size_t columns) const {
  const auto marked = [this](Order order, std::string_view heading) {
    return fmt::format("{}{}", heading, order_ == order ? "*" : "");
  };
  const auto shown = std::span{lines_}.subspan(first, std::min(count, lines_.size() - first));
  std::vector<std::string> lines(1);
  if (has_stacks()) lines[0] = fmt::format("{:>9} ", marked(Order::children, "Children"));
  lines[0] += fmt::format("{:>9} ", marked(Order::self, "Self"));
  if (report_.show_samples) lines[0] += fmt::format("{:>9} ", "Samples");
  if (report_.show_period) lines[0] += fmt::format("{:>13} ", "Period");
  for (const Line& line : shown) {
    const ProfileTable::Row& row = table_->rows()[line.row];
    lines.push_back((has_stacks() ? percent(row.total[0]) : "") + percent(row.self[0]));
    if (report_.show_samples) lines.back() += fmt::format("{:9} ", row.self[0].samples);
    if (report_.show_period) lines.back() += fmt::format("{:13} ", row.self[0].period);
  }

  const std::vector<std::string>& keys = groupings_[0];
  for (size_t key = 0; key < keys.size(); key++) {
    const bool last = key + 1 == keys.size();
    const std::string heading = heading_of(keys[key]);
    std::vector<std::string> cells = {last ? marked(Order::name, heading) : std::string{heading}};
    size_t width = heading.size();
    for (const Line& line : shown) {
      const ProfileTable::Key& value = table_->rows()[line.row].keys[key];
      const char* mark = !keys[key].starts_with("sym") ? "" : value.in_kernel ? "[k] " : "[.] ";
      width = std::max(width, cells.emplace_back(mark).append(value.text).size());
    }
    for (size_t line = 0; line < lines.size(); line++)
      lines[line] += " " + (last ? cells[line]
                                 : fitted(cells[line], std::min(width, columns / 4), true) + " ");
  }
  return lines;
}

/// A chain that does not branch stays at one depth, so that deep stacks fit.
std::vector<std::string> TopView::caller_lines() const {
  std::vector<std::string> lines = {
      fmt::format("{:>9}  Each function is called by those below it", "Share")};
  if (!profile_->events()[event_].has_stacks) return {"", "These samples have no stacks."};
  if (lines_.empty() || lines_[cursor_].identity != chosen_)
    return {"", "It has no samples at present."};
  const size_t row = lines_[cursor_].row;
  const double share = percent_in(profile_->events()[event_], table_->rows()[row].total[0]) / 100;
  struct Level {
    uint64_t period;
    size_t indent;
  };
  std::vector<Level> path;
  for (const CallNode& node :
       table_->call_tree(row, {.top_down = false, .min_share = share / 200})) {
    path.resize(node.depth);
    const bool branches = !path.empty() && node.total.period != path.back().period;
    path.push_back({node.total.period, path.empty() ? 0 : path.back().indent + (branches ? 2 : 0)});
    lines.push_back(fmt::format("{} {:>{}}{}{}", percent(node.total), branches ? "+ " : "",
                                path.back().indent, node.function, node.in_kernel ? " [k]" : ""));
  }
  return lines;
}

std::vector<std::string> TopView::warning_lines(size_t columns) const {
  std::vector<std::string> lines = {profile_->warnings().empty() ? "No warnings" : "Warnings"};
  for (const Warning& warning : profile_->warnings()) {
    const std::string text = in_flags(warning);
    std::string_view rest = text;
    lines.emplace_back();
    while (!rest.empty()) {
      const size_t space = rest.size() <= columns ? rest.npos : rest.rfind(' ', columns);
      const std::string_view line = rest.substr(0, space == rest.npos ? columns : space + 1);
      lines.emplace_back(line);
      rest.remove_prefix(line.size());
    }
  }
  return lines;
}

std::string TopView::status() const {
  if (!profile_) return "Collecting samples of " + title_;
  const ProfileEvent& event = profile_->events()[event_];
  std::string text = fmt::format("{} samples of {}", event.total.samples, event.name);
  if (profile_->lost()) text += fmt::format(", {} lost", profile_->lost());
  if (zeroes_) text += ", last interval only";
  if (frozen_) text += ", FROZEN";
  if (const size_t count = profile_->warnings().size())
    text += fmt::format(", {} warning{} (w)", count, count == 1 ? "" : "s");
  return text + " | " + title_;
}

std::string TopView::footer() const {
  if (editing_filter_) return "Filter: " + filter_ + "_";
  if (page_ != Page::table) return "Esc back  Up/Down scroll  Space freeze  q quit";
  return fmt::format("{}q quit  Enter callers  / filter  s sort  Tab group  Space freeze  z zero{}",
                     filter_.empty() ? "" : "Filter: " + filter_ + " (Esc clears)  ",
                     profile_ && profile_->events().size() > 1 ? "  e event" : "");
}

std::vector<std::string> TopView::lines(Screen::Size size) {
  const auto styled = [&](std::string_view style, std::string_view text) {
    return fmt::format("{}{}\x1b[m", style, fitted(text, size.columns, true));
  };
  page_height_ = std::max<size_t>(size.rows, 4) - 3;
  std::vector<std::string> body;
  if (profile_ && page_ == Page::table) {
    table_start_ = std::clamp(table_start_, cursor_ - std::min(cursor_, page_height_ - 1), cursor_);
    body = table_lines(table_start_, page_height_, size.columns);
  } else if (profile_) {
    body = page_ == Page::callers ? caller_lines() : warning_lines(size.columns);
    page_start_ = std::min(page_start_, body.size() - std::min(body.size(), page_height_ + 1));
    body.erase(body.begin() + 1, body.begin() + 1 + static_cast<ptrdiff_t>(page_start_));
  }
  body.resize(page_height_ + 1);

  std::vector<std::string> lines = {styled(reversed, status()), styled(bold, body[0])};
  for (size_t index = 0; index < page_height_; index++) {
    std::string_view style = plain;
    if (const size_t line = table_start_ + index; page_ == Page::table && line < lines_.size()) {
      const double self =
          percent_in(profile_->events()[event_], table_->rows()[lines_[line].row].self[0]);
      if (report_.color && self >= 0.5) style = self >= 5 ? red : green;
      if (line == cursor_) style = reversed;
    }
    lines.push_back(styled(style, body[index + 1]));
  }
  lines.push_back(styled(reversed, footer()));
  lines.resize(size.rows);
  return lines;
}

}  // namespace libprof::cli
