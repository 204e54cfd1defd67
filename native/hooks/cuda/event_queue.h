#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace fairwarp {

// A bounded queue from any number of threads to one. It has no lock, so a launch never waits for another thread.
template <typename Event, size_t kSize>
class EventQueue {
 public:
  // False when the queue is full.
  bool Push(const Event& event) {
    uint64_t position = pushed_.load(std::memory_order_relaxed);
    do {
      if (position >= popped_.load(std::memory_order_acquire) + kSize) return false;
    } while (!pushed_.compare_exchange_weak(position, position + 1, std::memory_order_relaxed));
    Cell& cell = cells_[position % kSize];
    cell.event = event;
    cell.filled_through.store(position + 1, std::memory_order_release);
    return true;
  }

  // Stops at an event that is still being written.
  template <typename Visit>
  void Drain(Visit visit) {
    uint64_t position = popped_.load(std::memory_order_relaxed);
    for (; cells_[position % kSize].filled_through.load(std::memory_order_acquire) == position + 1; ++position) {
      visit(cells_[position % kSize].event);
    }
    popped_.store(position, std::memory_order_release);
  }

 private:
  struct Cell {
    std::atomic<uint64_t> filled_through{0};
    Event event;
  };

  std::array<Cell, kSize> cells_;
  alignas(64) std::atomic<uint64_t> pushed_{0};
  alignas(64) std::atomic<uint64_t> popped_{0};
};

}  // namespace fairwarp
