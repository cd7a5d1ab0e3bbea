#pragma once

// Compressed tar files. In a build without libarchive, the constructors throw.

#include <memory>
#include <optional>
#include <string>

struct archive;

namespace libprof::inline v1 {

using TarHandle = std::unique_ptr<archive, int (*)(archive*)>;

class TarWriter {
 public:
  /// The ending of `path` chooses the compression. The bytes go to `fd`.
  TarWriter(std::string path, int fd);

  /// With the contents and the modification time of the regular file `fd`.
  void add_file(const std::string& name, int fd);
  void add_link(const std::string& name, const std::string& target);
  void finish();

 private:
  void check(int64_t result) const;

  std::string path_;
  TarHandle tar_{nullptr, nullptr};
};

class TarReader {
 public:
  struct Entry {
    enum class Kind { file, folder, symbolic_link, other };

    /// Untrusted.
    std::string name;
    Kind kind = Kind::other;
    uint64_t size = 0;
    /// In seconds since 1970.
    int64_t modified = 0;
  };

  explicit TarReader(std::string path);
  /// For the tar file that is the current entry of `outer`, which must outlive this.
  TarReader(TarReader& outer, const Entry& entry);

  std::optional<Entry> next();
  /// Writes the current entry's contents. `name` is for the error.
  void copy_to(int fd, std::string_view name);

 private:
  void begin();
  void check(int64_t result) const;

  std::string path_;
  std::string buffer_;
  TarHandle tar_{nullptr, nullptr};
};

}  // namespace libprof::inline v1
