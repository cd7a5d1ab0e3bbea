// How keys and new profiles change a TopView.

#include "cli/top/view.hpp"

#include <algorithm>

#include <boost/algorithm/string/predicate.hpp>

namespace libprof::cli {

TopView::TopView(std::string title, ReportOptions report, bool zeroes)
    : title_(std::move(title)),
      report_(std::move(report)),
      zeroes_(zeroes),
      order_(report_.order_by_self ? Order::self : Order::children),
      groupings_{report_.keys} {
  for (const char* key : {"sym", "dso", "comm", "tid"})
    if (report_.keys != std::vector<std::string>{key}) groupings_.push_back({key});
}

bool TopView::has_stacks() const {
  return profile_ && report_.children && profile_->events()[event_].has_stacks;
}

void TopView::show(Profile profile) {
  profile_ = std::move(profile);
  table_.reset();
  const std::vector<std::string> by_core = {"tag.core", "sym"};
  if (std::find(groupings_.begin(), groupings_.end(), by_core) == groupings_.end() &&
      std::any_of(profile_->contexts().begin(), profile_->contexts().end(),
                  [](const SampleContext& context) { return context.find_tag("core"); }))
    groupings_.push_back(by_core);
  arrange();
}

void TopView::arrange() {
  if (!profile_) return;
  if (!table_) table_ = profile_->table({groupings_[0], {event_}, has_stacks()});
  const auto rows = table_->rows();
  const auto period_of = [&](size_t row) {
    return (order_ == Order::self ? rows[row].self : rows[row].total)[0].period;
  };
  const double least = report_.percent_limit.value_or(0) / 100 *
                       static_cast<double>(profile_->events()[event_].total.period);
  lines_.clear();
  for (size_t row = 0; row < rows.size(); row++) {
    std::string identity;
    for (const ProfileTable::Key& key : rows[row].keys) (identity += key.text) += '\n';
    if (static_cast<double>(period_of(row)) >= least && boost::icontains(identity, filter_))
      lines_.push_back({std::move(identity), row});
  }
  std::stable_sort(lines_.begin(), lines_.end(), [&](const Line& a, const Line& b) {
    return order_ == Order::name ? rows[a.row].keys.back().text < rows[b.row].keys.back().text
                                 : period_of(a.row) > period_of(b.row);
  });
  lines_.resize(std::min(lines_.size(), report_.max_rows.value_or(SIZE_MAX)));

  const auto chosen = std::find_if(lines_.begin(), lines_.end(),
                                   [this](const Line& line) { return line.identity == chosen_; });
  cursor_ = chosen == lines_.end() ? 0 : chosen - lines_.begin();
}

void TopView::edit_filter(const std::string& key) {
  if (key == "escape") filter_.clear();
  if (key == "escape" || key == "enter") editing_filter_ = false;
  if (key.size() == 1) filter_ += key;
  // A character of UTF-8 has one byte that is not of the form 10xxxxxx.
  for (bool erasing = key == "erase"; erasing && !filter_.empty(); filter_.pop_back())
    erasing = (static_cast<unsigned char>(filter_.back()) & 0xc0) == 0x80;
  chosen_.reset();
  arrange();
}

void TopView::move_cursor(const std::string& key) {
  const auto page = static_cast<ptrdiff_t>(page_height_);
  const std::pair<std::string_view, ptrdiff_t> steps[] = {
      {"up", -1},         {"k", -1},           {"down", 1},         {"j", 1},
      {"page-up", -page}, {"page-down", page}, {"home", INT32_MIN}, {"end", INT32_MAX}};
  for (const auto& [name, step] : steps) {
    if (key != name) continue;
    size_t& position = page_ == Page::table ? cursor_ : page_start_;
    position = std::max<ptrdiff_t>(static_cast<ptrdiff_t>(position) + step, 0);
    if (page_ != Page::table) return;
    cursor_ = std::min(cursor_, std::max<size_t>(lines_.size(), 1) - 1);
    chosen_ = cursor_ ? std::optional{lines_[cursor_].identity} : std::nullopt;
  }
}

bool TopView::press(const std::string& key) {
  if (key == "closed" || (key == "q" && !editing_filter_)) return false;
  if (editing_filter_) {
    edit_filter(key);
    return true;
  }
  move_cursor(key);
  if (key == " ") frozen_ = !frozen_;
  if (key == "z") zeroes_ = !zeroes_;
  if (page_ != Page::table) {
    if (key == "escape" || key == "left" || key == "enter" || key == "w") page_ = Page::table;
    return true;
  }

  page_start_ = 0;
  if ((key == "enter" || key == "right") && !lines_.empty()) {
    chosen_ = lines_[cursor_].identity;
    page_ = Page::callers;
  } else if (key == "w") {
    page_ = Page::warnings;
  } else if (key == "/" || key == "escape") {
    editing_filter_ = true;
    if (key == "escape") edit_filter(key);
  } else if (key == "s") {
    order_ = order_ == Order::name                   ? Order::self
             : order_ == Order::self && has_stacks() ? Order::children
                                                     : Order::name;
    chosen_.reset();
    arrange();
  } else if (key == "tab" || (key == "e" && profile_)) {
    if (key == "e") event_ = (event_ + 1) % profile_->events().size();
    if (key == "tab") std::rotate(groupings_.begin(), groupings_.begin() + 1, groupings_.end());
    table_.reset();
    arrange();
  }
  return true;
}

}  // namespace libprof::cli
