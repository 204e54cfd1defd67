// native-tests [NAME]: runs one test, or all of them. With --list it names them.
#include "check.h"

int main(int count, char** arguments) {
  using namespace fairwarp::test;
  const std::string chosen = count > 1 ? arguments[1] : "";
  int ran = 0;
  for (const auto& [name, run] : tests) {
    if (chosen == "--list") std::puts(name.c_str()), ++ran;
    if (chosen.empty() || chosen == name) run(), ++ran;
  }
  return failures > 0 || ran == 0;
}
