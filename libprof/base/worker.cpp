#include "libprof/base/worker.hpp"

#include "libprof/base/call_queue.hpp"
#include "libprof/base/caller.hpp"
#include "libprof/base/descriptor_table.hpp"
#include "libprof/base/thread.hpp"

namespace libprof::inline v1 {

struct Worker::State {
  explicit State(const char* name)
      : thread(start_thread(name, [this] {
          calls.serve();
          // An exiting thread wakes its joiner before the kernel closes its descriptors, so they
          // could otherwise still be open after the join.
          if (table) DescriptorTable::close_all();
        })) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { calls.close(); }

  const ForkDetector fork;
  CallQueue calls;
  std::shared_ptr<DescriptorTable> table;
  LibraryThread thread;
};

Worker::Worker(const char* name, std::optional<PrivateTable> table)
    : state_(std::make_unique<State>(name)) {
  if (table) run([&] { state_->table = DescriptorTable::make_private(table->kept); });
}

Worker::~Worker() {
  if (in_forked_child()) abandon(std::move(state_));
}

bool Worker::has_private_table() const noexcept { return state_->table != nullptr; }
bool Worker::in_forked_child() const noexcept { return state_->fork.in_child(); }

void Worker::call(void (*function)(void*), void* argument) const {
  if (state_->thread.is_calling_thread())
    function(argument);
  else
    state_->calls.call(function, argument);
}

}  // namespace libprof::inline v1
