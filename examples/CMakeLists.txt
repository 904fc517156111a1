# Each folder is one example. consumer/ is a project of its own, built against an install.
file(GLOB examples CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM examples REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM examples consumer)
foreach(example IN LISTS examples)
  add_subdirectory(${example})
endforeach()
