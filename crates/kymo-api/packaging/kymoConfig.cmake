# find_package(kymo) gives the target kymo::kymo, for C, C++ and Fortran.

if(NOT TARGET kymo::kymo)
  get_filename_component(_kymo_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(kymo::kymo STATIC IMPORTED)
  set_target_properties(kymo::kymo PROPERTIES
    IMPORTED_LOCATION "${_kymo_prefix}/lib/libkymo.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_kymo_prefix}/include"
    INTERFACE_LINK_LIBRARIES dl)
  unset(_kymo_prefix)
endif()
