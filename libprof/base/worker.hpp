#pragma once

#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

namespace libprof::inline v1 {

/// A library thread that makes calls for other threads, one at a time. With a private table of
/// descriptors, it is the way to use what is in that table, and the threads that it starts share
/// the table. Any thread may call it, but a forked child may only destroy it.
class Worker {
 public:
  /// Asks for a private table with copies of these descriptors; see DescriptorTable::make_private.
  struct PrivateTable {
    std::span<const int> kept{};
  };

  /// Without `table` it shares the caller's. `name` is as for `start_thread`.
  explicit Worker(const char* name, std::optional<PrivateTable> table = {});
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Closes what is left in a private table.
  ~Worker();

  /// Waits for `function()`, and returns or throws what it does. It does not allocate.
  template <class Function>
  std::invoke_result_t<Function&> run(Function function) const {
    using Result = std::invoke_result_t<Function&>;
    if constexpr (std::is_void_v<Result>) {
      call([](void* it) { (*static_cast<Function*>(it))(); }, &function);
    } else {
      std::optional<Result> result;
      run([&] { result.emplace(function()); });
      return std::move(*result);
    }
  }

  /// False also where one was asked for and refused.
  bool has_private_table() const noexcept;
  bool in_forked_child() const noexcept;

 private:
  void call(void (*function)(void*), void* argument) const;

  struct State;
  std::unique_ptr<State> state_;
};

/// Calls `function` on the worker or, if that is null, on this thread.
template <class Function>
auto run_on(const Worker* worker, Function function) {
  return worker ? worker->run(std::move(function)) : function();
}

}  // namespace libprof::inline v1
