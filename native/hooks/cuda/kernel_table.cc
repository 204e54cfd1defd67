#include "hooks/cuda/kernel_table.h"

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <functional>

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

void WriteName(KernelRow& row, const std::string& name) {
  // Without the prefix it is a C name, and "f" would come back as "float".
  char* readable = name.rfind("_Z", 0) == 0 ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr;
  std::strncpy(row.name, readable ? readable : name.c_str(), sizeof row.name - 1);
  std::free(readable);
}

}  // namespace

void AddToKernelTable(KernelRow (&rows)[kKernelTableSize], const KernelTotal& kernel) {
  const uint64_t hash = std::hash<std::string>()(kernel.name) | 1;
  const auto worth_ns = [](const KernelRow& row) { return Load(row.name_hash) == 0 ? -1 : Load(row.total_ns); };
  for (;;) {
    KernelRow* cheapest = &rows[0];
    uint64_t cheapest_hash = Load(cheapest->name_hash);
    for (KernelRow& row : rows) {
      const uint64_t row_hash = Load(row.name_hash);
      if (row_hash == hash) {
        Add(row.count, kernel.count);
        Add(row.total_ns, kernel.total_ns);
        return;
      }
      if (worth_ns(row) >= worth_ns(*cheapest)) continue;
      cheapest = &row;
      cheapest_hash = row_hash;
    }
    if (worth_ns(*cheapest) >= kernel.total_ns) return;
    const int64_t old_count = Load(cheapest->count), old_ns = Load(cheapest->total_ns);
    if (!Replace(cheapest->name_hash, cheapest_hash, hash)) continue;
    Add(cheapest->total_ns, kernel.total_ns - old_ns);
    WriteName(*cheapest, kernel.name);
    Add(cheapest->count, kernel.count - old_count);
    return;
  }
}

}  // namespace fairwarp
