# What needs an optional SDK: the hooks that are loaded into jobs and, in a checkout, the GPU double and native tests.
# scripts/build-hooks.sh runs this. Plain CMake works too, for a host with no Node.
cmake_minimum_required(VERSION 3.16)
project(fairwarp_hooks LANGUAGES CXX)

set(FAIRWARP_SANITIZER "" CACHE STRING "address or thread, to build everything with that sanitizer")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -ffunction-sections)
# Only a checkout has tests. A new compiler's warning must not fail an install in someone else's CI.
if(DEFINED ENV{CI} AND EXISTS ${CMAKE_SOURCE_DIR}/test)
  add_compile_options(-Werror)
endif()
if(FAIRWARP_SANITIZER)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=${FAIRWARP_SANITIZER})
  add_link_options(-fsanitize=${FAIRWARP_SANITIZER})
endif()
include_directories(native)
find_package(Threads REQUIRED)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

add_library(fairwarp-channel STATIC native/channel/link.cc)

# Builds lib/libNAME.so, to be loaded into other people's programs. It brings its own C++ runtime and shows them none
# of it, and it is never unloaded, because its threads and fork handlers stay behind.
function(fairwarp_hook name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE fairwarp-channel)
  target_link_options(${name} PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete -Wl,--gc-sections -Wl,-Bsymbolic)
  if(NOT FAIRWARP_SANITIZER)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endfunction()

# Only headers are needed: the CUDA libraries are found when a job runs.
set(cuda_roots ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX /usr/local/cuda /opt/cuda)
set(cuda_folders include extras/CUPTI/include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
# A toolkit that was found before is kept, unless it has gone or CUDA_HOME names one.
if(DEFINED ENV{CUDA_HOME} OR NOT EXISTS "${CUDA_INCLUDE_DIR}/cuda.h")
  unset(CUDA_INCLUDE_DIR CACHE)
  unset(CUPTI_INCLUDE_DIR CACHE)
endif()
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_roots} PATH_SUFFIXES ${cuda_folders})
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${cuda_roots} PATH_SUFFIXES ${cuda_folders})
if(CUDA_INCLUDE_DIR AND CUPTI_INCLUDE_DIR)
  add_library(cuda-headers INTERFACE)
  target_include_directories(cuda-headers SYSTEM INTERFACE ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})
endif()

add_subdirectory(native/hooks/cuda)
add_subdirectory(native/hooks/frames)
add_subdirectory(native/tools)
if(EXISTS ${CMAKE_SOURCE_DIR}/test)
  add_subdirectory(test/frames)
  add_subdirectory(test/gpu-double)
  add_subdirectory(test/native)
endif()
