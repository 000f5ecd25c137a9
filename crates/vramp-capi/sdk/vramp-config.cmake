# Defines the target vramp::vramp, wherever this folder's prefix has been moved.
if(NOT TARGET vramp::vramp)
  get_filename_component(_vramp_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(vramp::vramp SHARED IMPORTED)
  set_target_properties(vramp::vramp PROPERTIES
    IMPORTED_LOCATION "${_vramp_prefix}/lib/libvramp.so.0"
    IMPORTED_SONAME libvramp.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_vramp_prefix}/include")
  unset(_vramp_prefix)
endif()
