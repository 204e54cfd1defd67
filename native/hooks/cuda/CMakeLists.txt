# The bookkeeping needs no CUDA header, so that the native tests can always be built.
add_library(fairwarp-timeline STATIC bookkeeper.cc estimates.cc timeline.cc kernel_table.cc)
target_link_libraries(fairwarp-timeline PUBLIC fairwarp-channel)

if(TARGET cuda-headers)
  add_library(fairwarp-cuda-calls STATIC libraries.cc cupti_search.cc entry_calls.cc
    copy_calls.cc hook.cc launch_calls.cc memory_calls.cc memory_cap.cc records.cc swap.cc)
  target_link_libraries(fairwarp-cuda-calls PUBLIC fairwarp-timeline cuda-headers)
  fairwarp_hook(fairwarp-cuda injection.cc)
  target_link_libraries(fairwarp-cuda PRIVATE fairwarp-cuda-calls)
endif()
