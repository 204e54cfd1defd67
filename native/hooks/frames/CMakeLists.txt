# OpenGL needs no headers, since the hook only passes arguments on.
fairwarp_hook(fairwarp-frames opengl.cc)
# The stand-in for dlsym relies on a tail call, and runs before a sanitizer has started.
set_source_files_properties(opengl.cc PROPERTIES COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")

find_path(VULKAN_INCLUDE_DIR vulkan/vk_layer.h HINTS ENV VULKAN_SDK ENV CONDA_PREFIX PATH_SUFFIXES include)
if(VULKAN_INCLUDE_DIR)
  target_sources(fairwarp-frames PRIVATE vulkan.cc)
  target_include_directories(fairwarp-frames SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
  configure_file(layer.json ${CMAKE_BINARY_DIR}/share/vulkan/implicit_layer.d/fairwarp-frames.json COPYONLY)
endif()
