#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "supervisor/launch.h"

namespace fairwarp {

// Adds lines of Fairwarp's own to wherever the job's standard error goes: its log, its terminal or a file.
// The job's first process hands over that descriptor, so the supervisor never opens a path that the owner named.
class Notes {
 public:
  explicit Notes(const Launch& launch);

  // Called in the child, once its streams are in place.
  void OfferStandardError() const;
  // Called in the supervisor, once the child has executed the program or given up.
  void TakeStandardError();
  void Add(const std::string& sentence) const;
  // Lets whoever reads the job's standard error see its end.
  void Close() { stream_.Reset(); }

 private:
  const std::optional<Owner> owner_;
  Fd offered_;
  Fd taken_;
  Fd stream_;
  // The daemon may send a note before the program has been executed, when there is nowhere to write it yet.
  mutable std::vector<std::string> early_sentences_;
};

}  // namespace fairwarp
