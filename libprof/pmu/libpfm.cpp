#include "libprof/pmu/libpfm.hpp"

#include "libprof/config.hpp"

#if LIBPROF_HAVE_LIBPFM
#include <perfmon/pfmlib.h>

#include <climits>
#include <mutex>

#include "libprof/base/format.hpp"
#include "libprof/base/shared_library.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

// pfm_perf_encode_arg_t, whose header brings a second declaration of the kernel's ABI.
struct EncodeArguments {
  perf_event_attr* attr = nullptr;
  char** full_name = nullptr;
  size_t size = sizeof(EncodeArguments);
  int index = 0;
  int cpu = 0;
  int flags = 0;
  int padding = 0;
};

// Prefers the PMU's named format terms to a raw `config=`, if they cover all its bits: they are
// easier to read, and the user can override one of them.
std::string terms_for(const Pmu& pmu, const Attr& attr) {
  std::vector<std::string> terms;
  Attr rebuilt;
  for (const PmuFormat& format : pmu.formats()) {
    const uint64_t value = format.config == 0 ? format.decode(attr) : 0;
    if (value == 0 || format.decode(rebuilt) != 0) continue;
    format.encode(rebuilt, value);
    terms.push_back(str_format("{}={:#x}", format.name, value));
  }
  if (terms.empty() || rebuilt->config != attr->config)
    terms = {str_format("config={:#x}", attr->config)};
  for (unsigned index = 1; index <= 2; index++)
    if (attr.config(index) != 0)
      terms.push_back(str_format("config{}={:#x}", index, attr.config(index)));
  return join(terms, ",");
}

class Libpfm {
 public:
  static const Libpfm& get() {
    static const Libpfm instance;
    return instance;
  }

  std::optional<NamedEvent> find(const Pmu& pmu, const std::string& name) const {
    const std::lock_guard lock{mutex_};
    for (const pfm_pmu_info_t& model : models_)
      if (auto event = encode(model, pmu, name)) return event;
    return std::nullopt;
  }

  std::vector<NamedEvent> list(const Pmu& pmu) const {
    const std::lock_guard lock{mutex_};
    std::vector<NamedEvent> events;
    for (const pfm_pmu_info_t& model : models_) {
      if (!may_serve(model, pmu)) continue;
      // On a server, libpfm4 has a model for each of a hundred uncore boxes. If none of a model's
      // first few events belongs to this PMU, the model is skipped.
      const size_t earlier = events.size();
      int patience = pmu.is_core() ? INT_MAX : 4;
      for (int index = model.first_event;
           index != -1 && (patience-- > 0 || events.size() > earlier); index = next_event_(index))
        add_variants(events, model, pmu, index);
    }
    return events;
  }

  std::string status() const {
    if (!encode_) return "libpfm4 is not installed";
    for (const pfm_pmu_info_t& model : models_)
      if (model.type == PFM_PMU_TYPE_CORE && !std::string_view{model.name}.starts_with("ix86arch"))
        return str_format("libpfm4 knows this CPU as '{}'", model.name);
    return "libpfm4 does not know this CPU";
  }

 private:
  Libpfm() {
    pfm_err_t (*model_info)(int, pfm_pmu_info_t*) = nullptr;
    try {
      const SharedLibrary library{"libpfm.so.4", "knows the vendors' event names"};
      const auto bind = [&]<class Function>(Function*& function, const char* name) {
        function = library.function<Function>(name);
      };
      bind(model_info, "pfm_get_pmu_info");
      bind(next_event_, "pfm_get_event_next");
      bind(event_info_, "pfm_get_event_info");
      bind(attribute_info_, "pfm_get_event_attr_info");
      bind(encode_, "pfm_get_os_event_encoding");
      if (library.function<decltype(pfm_initialize)>("pfm_initialize")() != PFM_SUCCESS) return;
    } catch (const Error&) {
      return;
    }
    // Past PFM_PMU_MAX too, as the library may be newer than its header was.
    for (int id = 0; id < 4 * PFM_PMU_MAX; id++) {
      pfm_pmu_info_t model{.size = sizeof model};
      if (model_info(id, &model) == PFM_SUCCESS && model.is_present &&
          (model.type == PFM_PMU_TYPE_CORE || model.type == PFM_PMU_TYPE_UNCORE))
        models_.push_back(model);
    }
  }

  static bool may_serve(const pfm_pmu_info_t& model, const Pmu& pmu) {
    return model.type == PFM_PMU_TYPE_CORE ? pmu.is_core() : pmu.is_uncore();
  }

  std::optional<NamedEvent> encode(const pfm_pmu_info_t& model, const Pmu& pmu,
                                   const std::string& name) const {
    if (!may_serve(model, pmu)) return std::nullopt;
    Attr attr;
    EncodeArguments arguments{.attr = &*attr};
    const std::string qualified = str_format("{}::{}", model.name, name);
    if (encode_(qualified.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &arguments) !=
        PFM_SUCCESS)
      return std::nullopt;
    // libpfm4 reads "name.u" as a modifier, which terms cannot carry.
    if (attr->exclude_user || attr->exclude_kernel) return std::nullopt;
    const bool is_sole_core = pmu.is_core() && !pmu.is_hybrid() && attr->type == PERF_TYPE_RAW;
    if (attr->type != pmu.type() && !is_sole_core) return std::nullopt;
    return NamedEvent{.name = to_lower(name),
                      .terms = terms_for(pmu, attr),
                      .source = NamedEvent::Source::libpfm};
  }

  // An event with unit masks is listed once for each, as "event.mask".
  void add_variants(std::vector<NamedEvent>& events, const pfm_pmu_info_t& model, const Pmu& pmu,
                    int index) const {
    pfm_event_info_t info{.size = sizeof info};
    if (event_info_(index, PFM_OS_PERF_EVENT, &info) != PFM_SUCCESS) return;
    const auto add = [&](const std::string& name, const char* description) {
      auto event = encode(model, pmu, name);
      if (!event) return;
      event->description = description ? description : "";
      events.push_back(std::move(*event));
    };
    bool has_masks = false;
    for (int each = 0; each < info.nattrs; each++) {
      pfm_event_attr_info_t mask{.size = sizeof mask};
      if (attribute_info_(index, each, PFM_OS_PERF_EVENT, &mask) != PFM_SUCCESS ||
          mask.type != PFM_ATTR_UMASK)
        continue;
      has_masks = true;
      add(str_format("{}.{}", info.name, mask.name), mask.desc);
    }
    if (!has_masks) add(info.name, info.desc);
  }

  mutable std::mutex mutex_;  // libpfm4 is not thread-safe
  std::vector<pfm_pmu_info_t> models_;
  decltype(&pfm_get_event_next) next_event_ = nullptr;
  decltype(&pfm_get_event_info) event_info_ = nullptr;
  decltype(&pfm_get_event_attr_info) attribute_info_ = nullptr;
  decltype(&pfm_get_os_event_encoding) encode_ = nullptr;
};

}  // namespace

std::optional<NamedEvent> find_in_libpfm(const Pmu& pmu, std::string_view name) {
  return Libpfm::get().find(pmu, std::string{name});
}

std::vector<NamedEvent> list_libpfm(const Pmu& pmu) { return Libpfm::get().list(pmu); }
std::string libpfm_status() { return Libpfm::get().status(); }

}  // namespace libprof::inline v1
#else
namespace libprof::inline v1 {

std::optional<NamedEvent> find_in_libpfm(const Pmu&, std::string_view) { return std::nullopt; }
std::vector<NamedEvent> list_libpfm(const Pmu&) { return {}; }
std::string libpfm_status() { return "libprof was built without libpfm4"; }

}  // namespace libprof::inline v1
#endif
