// Profiles something that is no code: the bytes in a folder, by path and by suffix.
//
// usage: own_samples FOLDER OUTPUT.html

#include <filesystem>
#include <iostream>

#include <libprof/profile.hpp>
#include <libprof/text.hpp>

int main(int argc, char** argv) try {
  namespace fs = std::filesystem;
  const fs::path root = argc > 1 ? argv[1] : ".";
  libprof::ProfileBuilder builder;
  builder.add_event({.name = "size", .unit = "bytes"});

  for (const fs::directory_entry& file : fs::recursive_directory_iterator{root}) {
    if (!file.is_regular_file()) continue;
    std::vector<libprof::FrameHandle> stack;  // the innermost first
    for (const fs::path& part : file.path().lexically_relative(root))
      stack.insert(stack.begin(), builder.frame({.function = part.native()}));
    const std::string suffix = file.path().extension();
    const libprof::ProfileTag tags[] = {{"suffix", suffix}};
    builder.add({.stack = stack, .weight = {1, file.file_size()}, .context = {.tags = tags}});
  }

  const libprof::Profile profile = builder.snapshot();
  const libprof::ProfileTable table = profile.table({.keys = {"tag.suffix"}});
  for (const libprof::ProfileTable::Row& row : table.rows())
    std::cout << row.self[0].period << ' ' << libprof::printable(row.keys[0].text) << '\n';
  if (argc > 2) profile.save(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
