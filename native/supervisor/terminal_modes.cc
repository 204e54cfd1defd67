#include "supervisor/terminal_modes.h"

#include <algorithm>
#include <cstdint>

#include "common/files.h"

namespace fairwarp {
namespace {

constexpr char kEscape = '\x1b';
constexpr std::string_view kPrivateModePrefix = "\x1b[?";
constexpr size_t kLongestSequence = 64;
// Cursor keys, line wrap, the cursor, the alternate screen, mouse and focus reports, and bracketed paste.
constexpr int kKeptModes[] = {1, 7, 25, 47, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1047, 1049, 2004};

}  // namespace

void TerminalModes::Scan(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (sequence_.empty() && (at = bytes.find(kEscape, at)) == std::string_view::npos) return;
    Scan(bytes[at]);
  }
}

void TerminalModes::Scan(char byte) {
  if (byte == kEscape) sequence_.clear();
  const size_t length = sequence_.size();
  const bool in_numbers = length >= kPrivateModePrefix.size();
  const bool continues = in_numbers ? (byte >= '0' && byte <= '9') || byte == ';' : byte == kPrivateModePrefix[length];
  if (continues && length < kLongestSequence) {
    sequence_ += byte == ';' ? ' ' : byte;
    return;
  }
  if (length == 1 && byte == 'c') *this = {};
  if (length == 1 && (byte == '=' || byte == '>')) application_keypad_ = byte == '=';
  if (in_numbers && (byte == 'h' || byte == 'l')) {
    for (int64_t mode : ParseNumbers(sequence_.substr(kPrivateModePrefix.size()))) {
      if (std::count(std::begin(kKeptModes), std::end(kKeptModes), mode)) private_modes_[mode] = byte == 'h';
    }
  }
  sequence_.clear();
}

std::string TerminalModes::AsOutput() const {
  std::string output = application_keypad_ ? "\x1b=" : "";
  for (const auto& [mode, is_set] : private_modes_) {
    // Leaving an alternate screen that was never entered would move the cursor.
    const bool is_set_by_default = mode == 7 || mode == 25;
    if (is_set == is_set_by_default) continue;
    output += std::string(kPrivateModePrefix) + std::to_string(mode) + (is_set ? 'h' : 'l');
  }
  return output;
}

}  // namespace fairwarp
