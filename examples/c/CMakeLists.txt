# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where libmx is installed> && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(train_and_predict C)

find_package(mx REQUIRED)
add_executable(train_and_predict train_and_predict.c)
target_link_libraries(train_and_predict PRIVATE mx::mx)
