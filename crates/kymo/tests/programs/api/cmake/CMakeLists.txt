cmake_minimum_required(VERSION 3.13)
project(nested C Fortran)

find_package(kymo 0.1 REQUIRED)

add_executable(in_c ../regions.c)
target_link_libraries(in_c kymo::kymo pthread)

add_executable(in_fortran ../nested.f90)
target_link_libraries(in_fortran kymo::kymo)
