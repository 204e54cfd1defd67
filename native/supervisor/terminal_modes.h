#pragma once

#include <map>
#include <string>
#include <string_view>

namespace fairwarp {

// The modes that some output has left a terminal in, such as the alternate screen and mouse reports. A program sets
// them once, as it starts, so a client that attaches hours later would not find them in the recent output.
class TerminalModes {
 public:
  void Scan(std::string_view bytes);
  // Output that puts another terminal into the same modes.
  std::string AsOutput() const;

 private:
  void Scan(char byte);

  std::map<int, bool> private_modes_;
  bool application_keypad_ = false;
  // The escape sequence that is being read, if one is.
  std::string sequence_;
};

}  // namespace fairwarp
