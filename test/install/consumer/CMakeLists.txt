cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(libprof 0.0 REQUIRED COMPONENTS static)

add_library(counting OBJECT counting.cpp)
target_link_libraries(counting PRIVATE libprof::libprof)

add_executable(with_shared $<TARGET_OBJECTS:counting>)
target_link_libraries(with_shared libprof::libprof)

add_executable(with_static $<TARGET_OBJECTS:counting>)
target_link_libraries(with_static libprof::static)
