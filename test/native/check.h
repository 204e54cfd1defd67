// The least that native tests need. main.cc runs them.
#pragma once

#include <cmath>
#include <cstdio>
#include <map>
#include <string>

namespace fairwarp::test {

inline std::map<std::string, void (*)()> tests;
inline int failures = 0;

inline void Check(bool holds, const char* what, const char* file, int line) {
  if (!holds) ++failures, std::fprintf(stderr, "%s:%d: expected %s\n", file, line, what);
}

inline void CheckNear(double value, double wanted, double within, const char* what, const char* file, int line) {
  if (std::abs(value - wanted) <= within) return;
  ++failures;
  std::fprintf(stderr, "%s:%d: %s is %g, expected %g within %g\n", file, line, what, value, wanted, within);
}

}  // namespace fairwarp::test

#define TEST(name)                                                                       \
  static void name();                                                                    \
  [[maybe_unused]] static const auto name##_entry = fairwarp::test::tests[#name] = name; \
  static void name()
#define CHECK(condition) fairwarp::test::Check(condition, #condition, __FILE__, __LINE__)
#define CHECK_NEAR(value, wanted, within) fairwarp::test::CheckNear(value, wanted, within, #value, __FILE__, __LINE__)
