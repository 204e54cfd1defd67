// The first libcupti to be loaded serves the whole process. If CuPy starts CUDA and we load the toolkit's, a later
// `import torch` is given that one in place of its own, and fails if it is older. So the job's own comes first.
#include "hooks/cuda/cupti_search.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

namespace fairwarp {
namespace {

using Paths = std::vector<std::string>;

// From a folder of Python packages: the wheels for CUDA 13 and 12, and a conda environment's libraries.
constexpr const char* kLibraryFolders[] = {"nvidia/cu13/lib/", "nvidia/cuda_cupti/lib/", "../../"};

Paths ListIn(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string list = value ? value : "";
  Paths entries;
  for (size_t start = 0, end; start < list.size(); start = end + 1) {
    end = std::min(list.find(':', start), list.size());
    if (end > start) entries.push_back(list.substr(start, end - start));
  }
  return entries;
}

// Only for a program in PREFIX/bin. Above any other folder, such as one in /tmp, a stranger could plant a library.
Paths PackageFoldersOfProgram() {
  const char* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const std::string path = program ? program : "";
  const size_t bin = path.rfind("/bin/");
  if (bin == path.npos || path[0] != '/' || path.rfind('/') != bin + 4) return {};
  glob_t found{};
  glob((path.substr(0, bin) + "/lib/python3*/site-packages/").c_str(), 0, nullptr, &found);
  const Paths folders(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return folders;
}

// The program's own, as in a virtual environment, and then those from which it has loaded an extension.
Paths PackageFolders() {
  Paths folders = PackageFoldersOfProgram();
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        Paths& known = *static_cast<Paths*>(list);
        const std::string name = library->dlpi_name ? library->dlpi_name : "";
        for (const std::string marker : {"/site-packages/", "/dist-packages/"}) {
          const size_t at = name.find(marker);
          if (at == name.npos) continue;
          const std::string folder = name.substr(0, at) + marker;
          if (std::find(known.begin(), known.end(), folder) == known.end()) known.push_back(folder);
        }
        return 0;
      },
      &folders);
  return folders;
}

Paths Candidates() {
  if (Paths named = ListIn("FAIRWARP_CUPTI"); !named.empty()) return named;
  const Paths toolkits = ListIn("FAIRWARP_CUPTI_TOOLKITS");
  Paths candidates;
  for (const std::string& packages : PackageFolders()) {
    for (const char* folder : kLibraryFolders) {
      // The entries with no folder name the versions that this driver can run.
      for (const std::string& name : toolkits) {
        if (name.find('/') == name.npos) candidates.push_back(packages + folder + name);
      }
    }
  }
  candidates.insert(candidates.end(), toolkits.begin(), toolkits.end());
  return candidates;
}

}  // namespace

void* OpenCupti() {
  // Opening a path when the job already has a copy would load a second one beside it.
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    if (void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return library;
  }
  for (const std::string& path : Candidates()) {
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

}  // namespace fairwarp
