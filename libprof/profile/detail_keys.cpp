#include "libprof/base/format.hpp"
#include "libprof/profile/keys.hpp"
#include "libprof/record/hardware_text.hpp"

namespace libprof::inline v1 {
namespace {

using Detail = ProfileData::Detail;

const Detail& detail_at(const ProfileData& data, uint32_t context) {
  return data.details[data.contexts[context].detail];
}

template <uint32_t Detail::* Member>
KeyValue detail_text(const ProfileData& data, uint32_t context) {
  const Detail& detail = detail_at(data, context);
  return {0, data.strings[detail.*Member], Member == &Detail::instruction && detail.in_kernel};
}

template <auto Member>
KeyValue detail_number(const ProfileData& data, uint32_t context) {
  const uint64_t number = detail_at(data, context).numbers.*Member;
  return {-static_cast<int64_t>(number & INT64_MAX), std::to_string(number)};
}

template <std::string DataSourceText::* Member>
KeyValue source_part(const ProfileData& data, uint32_t context) {
  return {0, describe_data_source(detail_at(data, context).numbers.source).*Member};
}

/// Of the address, rounded down to a multiple of `Alignment`.
template <uint64_t Alignment>
KeyValue variable_of(const ProfileData& data, uint32_t context) {
  const Detail& detail = detail_at(data, context);
  const uint64_t excess = detail.numbers.address % Alignment;
  return {
      0,
      detail.variable && detail.variable_offset >= excess
          ? str_format("{}+{:#x}", data.strings[detail.variable], detail.variable_offset - excess)
          : str_format("{:#018x}", detail.numbers.address - excess),
      detail.in_kernel};
}

KeyValue physical_address_of(const ProfileData& data, uint32_t context) {
  return {0, str_format("{:#018x}", detail_at(data, context).numbers.physical_address)};
}

KeyValue page_size_of(const ProfileData& data, uint32_t context) {
  return {0, page_size_text(detail_at(data, context).numbers.page_size)};
}

}  // namespace

std::span<const KeyDefinition> detail_keys() {
  using Numbers = Detail::Numbers;
  constexpr auto subject = KeyDefinition::Subject::context;
  static constexpr KeyDefinition keys[] = {
      {"type", "Data Type", subject, kept_types, detail_text<&Detail::type>},
      {"typeoff", "Data Type Offset", subject, kept_types, detail_text<&Detail::field>},
      {"typecln", "Data Type Cacheline", subject, kept_types, detail_text<&Detail::type_line>},
      {"symoff", "Symbol Offset", subject, kept_instructions, detail_text<&Detail::instruction>},
      {"symbol_iaddr", "Code Symbol", subject, kept_instructions,
       detail_text<&Detail::instruction>},
      {"mem", "Memory access", subject, kept_sources, source_part<&DataSourceText::level>},
      {"snoop", "Snoop", subject, kept_sources, source_part<&DataSourceText::snoop>},
      {"tlb", "TLB access", subject, kept_sources, source_part<&DataSourceText::tlb>},
      {"locked", "Locked", subject, kept_sources, source_part<&DataSourceText::locked>},
      {"blocked", "Blocked", subject, kept_sources, source_part<&DataSourceText::blocked>},
      {"local_weight", "Local Weight", subject, kept_latencies, detail_number<&Numbers::weight>},
      {"local_ins_lat", "Local INSTR Latency", subject, kept_latencies,
       detail_number<&Numbers::instruction_latency>},
      {"local_p_stage_cyc", "Local Retire Latency", subject, kept_latencies,
       detail_number<&Numbers::retire_latency>},
      {"symbol_daddr", "Data Symbol", subject, kept_addresses, variable_of<1>},
      {"dso_daddr", "Data Object", subject, kept_addresses, detail_text<&Detail::data_binary>},
      {"dcacheline", "Data Cacheline", subject, kept_addresses, variable_of<64>},
      {"phys_daddr", "Data Physical Address", subject, kept_addresses, physical_address_of},
      {"data_page_size", "Data Page Size", subject, kept_addresses, page_size_of},
  };
  return keys;
}

}  // namespace libprof::inline v1
