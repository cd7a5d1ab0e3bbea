#pragma once

#include "libprof/tracepoint/expression.hpp"

namespace libprof::inline v1 {

/// A format may print one long field many times over.
constexpr size_t most_payload_text = size_t{1} << 20;

/// A tracepoint's print format, parsed once. Any number of threads may print with it.
class PayloadPrinter {
 public:
  /// It lasts as long as any copy of the tracepoint does.
  static const PayloadPrinter& of(const Tracepoint& tracepoint);
  explicit PayloadPrinter(const Tracepoint::State& tracepoint);

  /// As Tracepoint::to_string.
  void append(std::string& out, Bytes payload, const Tracepoint::AddressNamer& namer) const;
  /// One field as `append` shows it after its name, such as a state's letter for its number.
  void append_field(std::string& out, const PayloadField& field, Bytes payload,
                    const Tracepoint::AddressNamer& namer) const;

 private:
  /// Literal text, and the conversion after it.
  struct Piece {
    std::string before;
    char conversion = 0;
    bool left = false;
    bool zeros = false;
    bool alternate = false;
    char sign = 0;
    uint8_t size = 4;
    int width = 0;
    int precision = -1;
    /// What follows "%p".
    std::string letters;
    const PrintExpression* width_argument = nullptr;
    const PrintExpression* precision_argument = nullptr;
    const PrintExpression* argument = nullptr;
  };

  bool split_format();
  static bool read_conversion(std::string_view& format, Piece& piece,
                              std::span<const PrintExpression* const>& arguments);
  void convert(std::string& out, const Piece& piece, Bytes payload,
               const Tracepoint::AddressNamer& namer) const;
  static void append_number(std::string& out, const Piece& piece, uint64_t value, int width,
                            int precision);
  static void append_pointer(std::string& out, const Piece& piece, Bytes payload, int width,
                             const Tracepoint::AddressNamer& namer);

  const Tracepoint::State& tracepoint_;
  /// Nothing if the fields are to be listed instead.
  std::optional<PrintCall> call_;
  std::vector<Piece> pieces_;
};

}  // namespace libprof::inline v1
