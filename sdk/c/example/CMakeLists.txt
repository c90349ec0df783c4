cmake_minimum_required(VERSION 3.16)
project(pump C)

find_package(saltline REQUIRED)
add_executable(pump pump.c)
target_link_libraries(pump saltline::static)
