#include <libprof/profile_difference.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "libprof/export/document.hpp"

namespace libprof::inline v1 {
namespace {

constexpr std::pair<std::string_view, ProfileFormat> format_suffixes[] = {
    {".html", ProfileFormat::html},        {".htm", ProfileFormat::html},
    {".svg", ProfileFormat::svg},          {".folded", ProfileFormat::folded},
    {".collapsed", ProfileFormat::folded}, {".pb.gz", ProfileFormat::pprof},
    {".pprof", ProfileFormat::pprof},      {".json", ProfileFormat::firefox},
    {".firefox", ProfileFormat::firefox},
};

ProfileFormat available(ProfileFormat format) {
  if (!LIBPROF_HAVE_PPROF && format == ProfileFormat::pprof)
    fail(std::errc::not_supported,
         "this build of libprof cannot write pprof's format; install libprotozero-dev and "
         "libdeflate-dev, and build again");
  return format;
}

void save_profile(const ProfileData& data, const ProfileData* baseline, const std::string& path,
                  const SaveOptions& options) {
  const ProfileFormat format =
      options.format ? available(*options.format) : profile_format_of(path);
  if (baseline && (format == ProfileFormat::pprof || format == ProfileFormat::firefox))
    fail(std::errc::invalid_argument,
         "the format of {} cannot hold a difference; use .html, .svg or .folded", printable(path));
  const Document document{data, baseline, options};
  ExportFile out{path};
  switch (format) {
    case ProfileFormat::html:
      write_page(out, document);
      break;
    case ProfileFormat::svg:
      write_svg(out, document);
      break;
    case ProfileFormat::folded:
      write_folded(out, document);
      break;
    case ProfileFormat::pprof:
#if LIBPROF_HAVE_PPROF
      write_pprof(out, document);
#endif
      break;
    case ProfileFormat::firefox:
      write_firefox(out, document);
      break;
  }
  out.finish();
}

}  // namespace

ProfileFormat profile_format_of(std::string_view path) {
  const std::string name = "." + to_lower(trim(path));
  for (const auto& [suffix, format] : format_suffixes)
    if (name.ends_with(suffix)) return available(format);
  fail(std::errc::invalid_argument,
       "'{}' names no format of profiles; use .html, .svg, .folded, .pb.gz (pprof) or .json "
       "(Firefox Profiler)",
       printable(path));
}

void Profile::save(const std::string& path, const SaveOptions& options) const {
  save_profile(*data_, nullptr, path, options);
}

void save_difference(const Profile& baseline, const Profile& profile, const std::string& path,
                     const SaveOptions& options) {
  save_profile(ProfileData::of(profile), &ProfileData::of(baseline), path, options);
}

}  // namespace libprof::inline v1
