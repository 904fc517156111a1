# Turns on the project's warnings for one target.
function(shardmesh_warn target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${SHARDMESH_WERROR}>:-Werror>)
endfunction()

# shardmesh_add_program(NAME [INSTALL] SOURCE...): a program on the public API.
function(shardmesh_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg INSTALL "" "")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE shardmesh::shardmesh fmt::fmt)
  shardmesh_warn(${name})
  if(arg_INSTALL)
    file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/${library_dir}")
    install(TARGETS ${name})
  endif()
endfunction()

# Adds the folder of each enabled part that has one below the current directory.
function(shardmesh_add_parts)
  file(GLOB present CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  foreach(part IN LISTS SHARDMESH_PARTS)
    if(${part}/CMakeLists.txt IN_LIST present)
      add_subdirectory(${part})
    endif()
  endforeach()
endfunction()
