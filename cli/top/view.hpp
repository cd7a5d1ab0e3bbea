#pragma once

#include <optional>
#include <string>
#include <vector>

#include <libprof/profile.hpp>
#include <libprof/report.hpp>

#include "cli/top/screen.hpp"

namespace libprof::cli {

/// What libprof-top shows of its latest profile, and what keys do to that.
class TopView {
 public:
  /// The report's keys, order, limits and colour are where it starts.
  TopView(std::string title, ReportOptions report, bool zeroes);

  void show(Profile profile);
  /// Takes a name that Screen::read_keys gives. Returns false for one that ends the tool.
  bool press(const std::string& key);
  /// Exactly fills the screen.
  std::vector<std::string> lines(Screen::Size size);

  /// Whether the user wants no new profile for now.
  bool frozen() const { return frozen_; }
  /// Whether each profile should start from nothing.
  bool zeroes() const { return zeroes_; }

 private:
  enum class Page { table, callers, warnings };
  enum class Order { self, children, name };

  struct Line {
    /// The row's keys, by which the cursor stays on it from one profile to the next.
    std::string identity;
    size_t row;
  };

  void arrange();
  void edit_filter(const std::string& key);
  void move_cursor(const std::string& key);
  bool has_stacks() const;
  std::string percent(Weight weight) const;
  std::vector<std::string> table_lines(size_t first, size_t count, size_t columns) const;
  std::vector<std::string> caller_lines() const;
  std::vector<std::string> warning_lines(size_t columns) const;
  std::string status() const;
  std::string footer() const;

  std::string title_;
  ReportOptions report_;
  bool zeroes_;
  bool frozen_ = false;
  Order order_;
  /// The lists of keys that Tab goes through, the current one first.
  std::vector<std::vector<std::string>> groupings_;
  size_t event_ = 0;
  std::string filter_;
  bool editing_filter_ = false;
  Page page_ = Page::table;

  std::optional<Profile> profile_;
  std::optional<ProfileTable> table_;
  std::vector<Line> lines_;
  /// Without it the cursor is on whichever row comes first.
  std::optional<std::string> chosen_;
  size_t cursor_ = 0;
  /// The first line shown, of the table and of the other pages.
  size_t table_start_ = 0;
  size_t page_start_ = 0;
  size_t page_height_ = 1;
};

}  // namespace libprof::cli
