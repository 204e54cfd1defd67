#pragma once

#include <cstdlib>

#include "addon/channel_set.h"
#include "channel/shared_memory.h"

namespace fairwarp::test {

// A job's channel in a folder of its own, with the daemon's end open. Its one GPU is the double's first.
class ScratchChannel {
 public:
  explicit ScratchChannel(ChannelSet& set, int64_t memory_cap_bytes = 0) {
    if (!mkdtemp(folder.data())) std::abort();
    Header header = {kChannelMagic, kChannelVersion, 1, 0, memory_cap_bytes, {}};
    for (uint8_t& byte : header.gpus[0].bytes) byte = 0xd0;
    job = set.Add(ChannelFile::Create(path(), header, -1, -1));
  }

  ~ScratchChannel() {
    for (const char* name : {kChannelFile, kProgressFile}) unlink((folder + '/' + name).c_str());
    rmdir(folder.c_str());
  }

  std::string path() const { return folder + '/' + kChannelFile; }

  std::string folder = P_tmpdir "/fairwarp-XXXXXX";
  int job;
};

}  // namespace fairwarp::test
