#include <array>
#include <ostream>

#include <libprof/output_file.hpp>
#include <libprof/profile_difference.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "libprof/export/document.hpp"

namespace libprof::inline v1 {
namespace {

struct Exporter {
  ProfileFormat format;
  /// A format's name is one of its suffixes, without the dot.
  std::array<std::string_view, 2> suffixes;
  bool holds_differences;
  /// Null if this build lacks it.
  void (*write)(ExportFile&, const Document&);
};

constexpr Exporter exporters[] = {
    {ProfileFormat::html, {".html", ".htm"}, true, write_page},
    {ProfileFormat::svg, {".svg"}, true, write_svg},
    {ProfileFormat::folded, {".folded", ".collapsed"}, true, write_folded},
#if LIBPROF_HAVE_PPROF
    {ProfileFormat::pprof, {".pb.gz", ".pprof"}, false, write_pprof},
#else
    {ProfileFormat::pprof, {".pb.gz", ".pprof"}, false, nullptr},
#endif
    {ProfileFormat::firefox, {".json", ".firefox"}, false, write_firefox},
};

const Exporter& exporter_of(ProfileFormat format, bool for_difference) {
  for (const Exporter& exporter : exporters) {
    if (exporter.format != format) continue;
    if (!exporter.write)
      fail(std::errc::not_supported,
           "this build of libprof cannot write pprof's format; install libprotozero-dev and "
           "libdeflate-dev, and build again");
    if (for_difference && !exporter.holds_differences)
      fail(std::errc::invalid_argument,
           "the format {} cannot hold a difference; use .html, .svg or .folded",
           exporter.suffixes[0]);
    return exporter;
  }
  fail(std::errc::invalid_argument, "{} is no ProfileFormat; use one of its names",
       static_cast<int>(format));
}

void export_to(ExportFile::Sink sink, const Exporter& exporter, const Document& document) {
  ExportFile out{std::move(sink)};
  exporter.write(out, document);
  out.flush();
}

void export_to_file(const Profile& profile, const Profile* baseline, const std::string& path,
                    const SaveOptions& options) {
  const Exporter& exporter =
      exporter_of(options.format ? *options.format : profile_format_of(path), baseline != nullptr);
  const Document document{profile, baseline, options};
  OutputFile file{path};
  export_to([&](std::string_view piece) { file.write(piece); }, exporter, document);
  file.commit();
}

void export_to_stream(const Profile& profile, const Profile* baseline, std::ostream& out,
                      ProfileFormat format, const SaveOptions& options) {
  export_to([&](std::string_view piece) { out.write(piece.data(), std::ssize(piece)); },
            exporter_of(format, baseline != nullptr), {profile, baseline, options});
  if (!out.flush())
    fail(std::errc::io_error,
         "the stream did not take the whole profile; check that it is open and has room");
}

}  // namespace

ProfileFormat profile_format_of(std::string_view path) {
  const std::string name = "." + to_lower(trim(path));
  for (const Exporter& exporter : exporters)
    for (const std::string_view suffix : exporter.suffixes)
      if (!suffix.empty() && name.ends_with(suffix))
        return exporter_of(exporter.format, false).format;
  fail(std::errc::invalid_argument,
       "'{}' names no format of profiles; use .html, .svg, .folded, .pb.gz (pprof) or .json "
       "(Firefox Profiler)",
       printable(path));
}

void Profile::save(const std::string& path, const SaveOptions& options) const {
  export_to_file(*this, nullptr, path, options);
}

void Profile::write(std::ostream& out, ProfileFormat format, const SaveOptions& options) const {
  export_to_stream(*this, nullptr, out, format, options);
}

std::string Profile::to_string(ProfileFormat format, const SaveOptions& options) const {
  std::string bytes;
  export_to([&](std::string_view piece) { bytes += piece; }, exporter_of(format, false),
            {*this, nullptr, options});
  return bytes;
}

void save_difference(const Profile& baseline, const Profile& profile, const std::string& path,
                     const SaveOptions& options) {
  export_to_file(profile, &baseline, path, options);
}

void save_difference(const Profile& baseline, const Profile& profile, std::ostream& out,
                     ProfileFormat format, const SaveOptions& options) {
  export_to_stream(profile, &baseline, out, format, options);
}

}  // namespace libprof::inline v1
