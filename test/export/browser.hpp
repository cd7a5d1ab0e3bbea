#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <optional>
#include <stdexcept>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/json.hpp"
#include "libprof/base/text.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

/// One tab of a headless Chromium, driven through its debugging pipe with real input events.
class Browser {
 public:
  /// Starting one is slow, so the tests share it.
  static Browser& shared() {
    static Browser browser;
    return browser;
  }

  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser() {
    pipe_ = {};
    process_->wait();
  }

  /// `path` may have a fragment.
  void open(const std::string& path) {
    value("window.stale = true");
    call("Page.navigate", R"("url":)" + quoted("file://" + path));
    if (!becomes_true("!window.stale && document.readyState == 'complete'"))
      throw std::runtime_error("cannot load " + path);
  }

  /// Of a JavaScript expression, as text. For an exception, Chromium's whole answer.
  std::string value(const std::string& expression) {
    std::string answer = call(
        "Runtime.evaluate", R"("expression":)" + quoted("encodeURIComponent(" + expression + ")"));
    if (answer.find("exceptionDetails") != answer.npos) return answer;
    const std::string encoded = member(answer, "value");
    std::string text;
    for (size_t at = 0; at < encoded.size(); at += encoded[at] == '%' ? 3 : 1)
      text +=
          encoded[at] == '%' ? *parse_integer<uint8_t>(encoded.substr(at + 1, 2), 16) : encoded[at];
    return text;
  }

  bool becomes_true(const std::string& expression) {
    return eventually([&] { return value(expression) == "true"; });
  }

  /// A line for each element that matches, with single spaces between its words.
  std::string text(const std::string& selector) {
    return value("[...document.querySelectorAll(" + quoted(selector) +
                 R"()].map(e => e.innerText.replace(/\s+/g, ' ').trim()).join('\n'))");
  }

  /// Keys by their names, such as "a" and "ArrowDown".
  void press(const Words& keys, bool shift = false) {
    for (const std::string& key : keys)
      for (const std::string_view type : {"keyDown", "keyUp"})
        call("Input.dispatchKeyEvent", str_format(R"("type":"{}","key":{},"modifiers":{})", type,
                                                  quoted(key), shift ? 8 : 0));
  }

  void type(const std::string& text) { call("Input.insertText", R"("text":)" + quoted(text)); }

  /// `x` is a share of the element's width, and `y` pixels below its top.
  void mouse(std::string_view type, const std::string& selector, double x, int y) {
    const std::string place =
        value(str_format(R"((box => `"x":${{box.x + box.width * {}}},"y":${{box.y + {}}}`))"
                         "(document.querySelector({}).getBoundingClientRect())",
                         x, y, quoted(selector)));
    call("Input.dispatchMouseEvent",
         str_format(R"("type":"{}","button":"left","clickCount":1,{})", type, place));
  }

  void click(const std::string& selector, double x = 0.5, int y = 10) {
    mouse("mousePressed", selector, x, y);
    mouse("mouseReleased", selector, x, y);
  }

  /// The exceptions and logged errors since the last call, such as a refused request.
  std::string take_errors() {
    value("0");
    return std::exchange(errors_, {});
  }

  static std::string quoted(std::string_view text) {
    std::string json;
    append_json_string(json, text);
    return json;
  }

 private:
  Browser() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) throw std::runtime_error("no socket pair");
    pipe_ = Descriptor{ends[0]};
    const Descriptor theirs{ends[1]};
    const timeval patience{.tv_sec = 240};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    process_.emplace(
        Words{"bash", "-c",
              str_format("exec {0}<&- 3<&{1} 4>&{1} {2} --remote-debugging-pipe about:blank",
                         ends[0], ends[1], source_path("test/tools/headless-chromium"))});
    const std::string tab =
        member(call("Target.createTarget", R"("url":"about:blank")"), "targetId");
    session_ = member(call("Target.attachToTarget", R"("flatten":true,"targetId":)" + quoted(tab)),
                      "sessionId");
    call("Runtime.enable", "");
    call("Log.enable", "");
    call("Emulation.setFocusEmulationEnabled", R"("enabled":true)");
    call("Emulation.setDeviceMetricsOverride",
         R"("width":1200,"height":700,"deviceScaleFactor":1,"mobile":false)");
  }

  /// A string without escapes.
  static std::string member(const std::string& json, const std::string& name) {
    const size_t key = json.find('"' + name + "\":\"");
    if (key == json.npos) return {};
    const size_t start = key + name.size() + 4;
    return json.substr(start, json.find('"', start) - start);
  }

  std::string receive() {
    while (received_.find('\0') == received_.npos) {
      char bytes[4096];
      const ssize_t size = read(pipe_.get(), bytes, sizeof bytes);
      if (size <= 0) throw std::runtime_error("Chromium is silent: " + process_->output().err);
      received_.append(bytes, size);
    }
    std::string message = received_.substr(0, received_.find('\0'));
    received_.erase(0, message.size() + 1);
    return message;
  }

  std::string call(std::string_view method, const std::string& parameters) {
    const std::string start = str_format(R"({{"id":{},)", ++calls_);
    const std::string request =
        str_format(R"({}"method":"{}","params":{{{}}}{}}})", start, method, parameters,
                   session_.empty() ? "" : R"(,"sessionId":)" + quoted(session_));
    send(pipe_.get(), request.c_str(), request.size() + 1, MSG_NOSIGNAL);
    for (;;) {
      std::string message = receive();
      if (message.starts_with(start)) return message;
      if (member(message, "method") == "Runtime.exceptionThrown" ||
          member(message, "level") == "error")
        errors_ += message + '\n';
    }
  }

  Descriptor pipe_;
  std::optional<Process> process_;
  std::string session_;
  std::string received_;
  std::string errors_;
  int calls_ = 0;
};

}  // namespace libprof::test
