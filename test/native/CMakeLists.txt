set(addon ${CMAKE_SOURCE_DIR}/native/addon)
add_executable(native-tests main.cc shares_test.cc gang_test.cc sampling_test.cc channel_test.cc
  ${addon}/arbiter/gpu_arbiter.cc ${addon}/channel_file.cc ${addon}/arbiter/gang.cc ${addon}/arbiter/machine_arbiter.cc
  ${addon}/channel_set.cc ${addon}/arbiter/sweep.cc)
target_link_libraries(native-tests PRIVATE fairwarp-timeline)
# One unit, with little optimisation, compiles in a third of the time.
set_target_properties(native-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT FAIRWARP_SANITIZER)
  target_compile_options(native-tests PRIVATE -Og)
endif()

if(TARGET cuda-headers)
  target_sources(native-tests PRIVATE hook_test.cc)
  target_link_libraries(native-tests PRIVATE fairwarp-cuda-calls)
  target_compile_definitions(native-tests PRIVATE HOOK_PATH="$<TARGET_FILE:fairwarp-cuda>"
                                                  DOUBLE_FOLDER="$<TARGET_FILE_DIR:gpu-job>")
  add_dependencies(native-tests fairwarp-cuda gpu-job gpu-simulator double-cupti13)
  if(EXISTS ${CUDA_INCLUDE_DIR}/nvml.h)
    target_sources(native-tests PRIVATE nvml_layout.cc)
  endif()
endif()
