# A component under ESP-IDF, and elsewhere a library for add_subdirectory.
if(ESP_PLATFORM)
  idf_component_register(SRCS src/saltline_micro.c INCLUDE_DIRS src)
else()
  cmake_minimum_required(VERSION 3.16)
  project(saltline_micro C)
  add_library(saltline_micro src/saltline_micro.c)
  target_include_directories(saltline_micro PUBLIC src)
endif()
